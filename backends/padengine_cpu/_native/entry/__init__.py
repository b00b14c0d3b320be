"""What Python calls: the launch, and the short way."""
