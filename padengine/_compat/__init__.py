"""What other people's backends were promised: `Plan`, and that `Pad` alone will do."""
