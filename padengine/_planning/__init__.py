"""From arguments to a plan. Nothing here knows a backend."""
