"""What a user is shown of a run: its status, its turns and its conversation."""
