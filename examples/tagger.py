"""Language: tagging the names of places in made-up sentences, including names that training never saw."""

import random
from pathlib import Path

import mrfdsl

random.seed(0)
FRAMES = ["we sailed to _ in spring", "the road from _ was closed", "it rained all day in _ again"]


def made_up_word():
    return "".join(random.choices(["ka", "lo", "mi", "ren", "tu", "vas"], k=4)).title()


def sentences(count):
    for _ in range(count):
        before, after = map(str.split, random.choice(FRAMES).split("_"))
        name = [made_up_word() for _ in range(random.randint(1, 2))]
        tags = ["O"] * len(before) + ["B"] + ["I"] * (len(name) - 1) + ["O"] * len(after)
        yield {"word": before + name + after, "tag": tags}


fit = mrfdsl.load(Path(__file__).with_suffix(".mrf")).fit(list(sentences(200)))
print(f"span F1 on new names: {fit.evaluate(list(sentences(50)), 'tag')['span_f1']:.2f}")
(tagged,) = fit.predict([{"word": ["we", "sailed", "to", "New", "Plymouth", "in", "spring"]}])
print(*(f"{word}/{tag}" for word, tag in zip(tagged["word"], tagged["tag"], strict=True)))
