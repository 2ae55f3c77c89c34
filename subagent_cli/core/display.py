"""Text and costs, made fit to show."""

# A child's text is shown on a terminal, not obeyed: control characters become their Unicode pictures.
_VISIBLE = {code: chr(0x2400 + code) for code in range(0x20)} | {code: f"\\x{code:02x}" for code in range(0x7F, 0xA0)}
_VISIBLE_IN_TEXT = {code: shown for code, shown in _VISIBLE.items() if chr(code) not in "\n\t"}


def inert(text: str) -> str:
    """One line that cannot move the cursor."""
    return text if text.isprintable() else text.translate(_VISIBLE)


def shown(text: str) -> str:
    """Lines that cannot move the cursor."""
    return text.translate(_VISIBLE_IN_TEXT)


def cents(cost: float) -> str:
    """The one way in which a person is shown a cost."""
    return "<$0.01" if 0 < cost < 0.005 else f"${cost:.2f}"


def exact_dollars(cost: float) -> str:
    return f"${cost:.2f}" if cost >= 0.1 or not cost else f"${cost:.4f}"
