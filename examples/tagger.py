"""Language: tagging the names of places in made-up sentences, including names that training never saw."""

import random
from pathlib import Path

import mrfdsl

random.seed(0)
FRAMES = ["we sailed to _ in spring", "the road from _ was closed", "it rained all day in _ again"]


def sentences(places, count):
    for _ in range(count):
        before, after = map(str.split, random.choice(FRAMES).split("_"))
        name = random.choice(places).split()
        tags = ["O"] * len(before) + ["B"] + ["I"] * (len(name) - 1) + ["O"] * len(after)
        yield {"word": before + name + after, "tag": tags}


fit = mrfdsl.load(Path(__file__).with_suffix(".mrf")).fit(
    list(sentences(["Oslo", "Cape Town", "San Juan", "Lima"], 200))
)
print(f"span F1 on new names: {fit.evaluate(list(sentences(['Quito', 'Addis Ababa'], 50)), 'tag')['span_f1']:.2f}")
(tagged,) = fit.predict([{"word": ["we", "sailed", "to", "New", "Plymouth", "in", "spring"]}])
print(*(f"{word}/{tag}" for word, tag in zip(tagged["word"], tagged["tag"], strict=True)))
