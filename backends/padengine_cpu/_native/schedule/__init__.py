"""Running a job: its threads, its working memory, and the choice of a path."""
