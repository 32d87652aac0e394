"""Bad models and their messages. In `bad/*.txt` a case is `=== title`, the model, `---` and the message.

To add one, write its title and model, run with MRFDSL_UPDATE_GOLDEN=1, and read the difference.
"""

import os
from pathlib import Path

import pytest

from mrfdsl.errors import ModelError
from mrfdsl.language import Source, read

FILES = sorted((Path(__file__).parent / "bad").glob("*.txt"))


def cases(path):
    for block in ("\n" + path.read_text(encoding="utf-8")).split("\n=== ")[1:]:
        title, _, rest = block.partition("\n")
        model, _, golden = rest.partition("\n---\n")
        yield title, model.rstrip(), golden.rstrip()


def message(model):
    with pytest.raises(ModelError) as caught:
        read(Source(model, "bad.mrf"))
    return str(caught.value)


if os.environ.get("MRFDSL_UPDATE_GOLDEN"):
    for path in FILES:
        blocks = [f"=== {title}\n{model}\n---\n{message(model)}\n" for title, model, _ in cases(path)]
        path.write_text("\n".join(blocks), encoding="utf-8")


@pytest.mark.parametrize(
    ("model", "golden"),
    [pytest.param(model, golden, id=title) for path in FILES for title, model, golden in cases(path)],
)
def test_a_bad_model_gets_its_message(model, golden):
    assert message(model) == golden
