"""How hard a model thinks."""

THINKING_LEVELS = ("off", "minimal", "low", "medium", "high", "xhigh", "max")


def split_thinking(model: str) -> tuple[str, str | None]:
    """`id:high` names a level; the colon of `llama3:8b` is part of the id."""
    stem, _, suffix = model.rpartition(":")
    return (stem, suffix) if stem and suffix in THINKING_LEVELS else (model, None)
