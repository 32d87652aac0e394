"""Network psychometrics: the direct links among simulated symptoms, each rated from 1 to 3."""

from pathlib import Path

import mrfdsl

truth = mrfdsl.parse("""
    set Symptom = {sleep, fatigue, focus, mood, guilt, appetite, worry, panic}
    set Link = {(sleep, fatigue), (fatigue, focus), (fatigue, mood), (mood, guilt), (mood, appetite),
                (sleep, worry), (worry, panic), (worry, mood)}
    var answer[Symptom]: 1..3
    clique (answer[i], answer[j]) for i, j in Link: 0.8 * (answer[i] - 2) * (answer[j] - 2)
""")
answers = truth.sample(1500, seed=0).tabulate()

fit = mrfdsl.load(Path(__file__).with_suffix(".mrf")).fit(answers)
for a, b, strength in zip(*fit.edges().values(), strict=True):
    print(f"{a:>16} {b:>16} {strength:6.2f}")
fit.plot("network", "questionnaire.png")
