"""The process that a parent Pi keeps. It makes the decisions for the extension, which relays and draws."""
