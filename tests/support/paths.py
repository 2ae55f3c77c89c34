from pathlib import Path

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
STORED = ROOT / "tests/stored"
