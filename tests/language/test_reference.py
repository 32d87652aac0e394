import re
from pathlib import Path

from mrfdsl.language import Source, limits, read

PAGE = (Path(__file__).parents[2] / "docs" / "language.md").read_text(encoding="utf-8")


def test_the_models_of_the_reference_are_read():
    models = re.findall(r"```mrf\n(.*?)```", PAGE, re.DOTALL)
    assert models
    for model in models:
        read(Source(model))


def test_the_reference_states_the_limits():
    table = PAGE.partition("## Limits")[2]
    for name, figure in vars(limits).items():
        assert not name.isupper() or f"| {figure:,}" in table
