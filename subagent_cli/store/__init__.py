"""What is on disk: folders, the journal, locks and sockets."""
