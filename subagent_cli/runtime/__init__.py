"""The processes that carry a run: its worker, its session's holder, and starting and ending them."""
