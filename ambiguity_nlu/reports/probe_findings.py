"""What a probe's numbers come to, and what its data was, in sentences."""

from collections import Counter
from collections.abc import Iterator

from ambiguity_nlu.builders.own import account
from ambiguity_nlu.featurestore.storage.tables.probe_results import DISTANCES
from ambiguity_nlu.probes.reproduction import Reproduction
from ambiguity_nlu.probes.results import ProbeResult
from ambiguity_nlu.probes.sweep import OWN_RIVALS, SHARED_RIVALS
from ambiguity_nlu.probes.together import short_names
from ambiguity_nlu.reports import probe_words as words
from ambiguity_nlu.reports.labelling import how_labelled
from ambiguity_nlu.reports.probe_words import METRIC_NAMES, Row, number


def finding(result: ProbeResult) -> list[str]:
    names = [name for name in result.features.study.names("test") if result.row(tested_on=name)["test_rows"]]
    if not names:
        return [
            f"The probe at {words.chosen_layers(result)} ranks the rows by how ambiguous they seem. No test row has "
            "an ambiguity label, so the ranking is untested: --test-on takes a labelled set."
        ]
    return [sentence for name in names for sentence in _on(result, name, in_full=name == names[0])]


def _on(result: ProbeResult, name: str, in_full: bool) -> Iterator[str]:
    row, metrics = result.row(tested_on=name), words.headline(result, name)
    models = short_names(result.members or [result])
    probe = f"the probe on {models[0]} ({words.chosen_layers(result)})"
    probe = f"the joint probe on {' and '.join(models)}" if result.members else probe
    rows, subject = words.tested_rows(result, name), words.subject(result)
    yield f"On {rows}, {probe} predicts {subject} with {_scores(row, metrics)}."
    yield from _against_baselines(result, name, metrics[0])
    if result.features.study.target.kind == "votes" and row["auroc"] is not None:
        derived = "auroc", words.accuracy_metric(result, name)
        yield f"Ambiguity follows from those votes with {_scores(row, derived)}."
        yield from _against_baselines(result, name, "auroc")
    if not in_full:
        return
    for control in result.table.filter(method="human split-half", tested_on=name).head(1).to_dicts():
        yield f"Two halves of the voters, each noisier than the whole, differ by a JSD of {control['jsd']:.3f}."
    for model, member in zip(models, result.members or [result], strict=True):
        if member.layers != [member.features.final_layer]:
            for gain in member.table.filter(method="chosen - final", tested_on=name).to_dicts():
                count = len(member.choices[0].layers)
                chosen = "the chosen layer" if count == 1 else f"the mean of {count} chosen layers"
                yield f"In {model}, {chosen} is {_verdict(gain, metrics[0], 'the final layer')}."
    for model in models[1:]:
        gain = result.row(f"{model} - {models[0]}", name)
        yield f"Alone, the probe on {model} is {_verdict(gain, metrics[0], f'that on {models[0]}')}."
    if len(result.weights) == 1:
        shares = [f"{model} {weight:.0%}" for model, weight in zip(models, result.weights[0], strict=True)]
        yield f"Validation shared the say as {', '.join(shares)}."


def _against_baselines(result: ProbeResult, name: str, metric: str) -> Iterator[str]:
    """The baseline that does best on the test rows, which is the hardest bar."""
    ours, start = result.row(tested_on=name), f"{result.method} - "
    gains = [
        row
        for row in result.table.filter(run_id=ours["run_id"], tested_on=name).drop_nulls(metric).to_dicts()
        if row["method"].startswith(tuple(start + rival for rival in SHARED_RIVALS + OWN_RIVALS))
    ]
    if gains:
        least = min(gains, key=lambda row: _better(metric) * row[metric])
        rival, value = least["method"].removeprefix(start), _value(ours[metric] - least[metric], metric)
        yield f'The strongest baseline, "{rival}", has {value}, and the probe is {_verdict(least, metric, "that")}.'


def _verdict(gain: Row, metric: str, rival: str) -> str:
    value, low, high = (gain[metric + end] for end in ("", "_low", "_high"))
    if low is None:
        return f"not comparable with {rival}, for lack of an interval"
    size = f"{METRIC_NAMES[metric]} {number(value, metric, '+')}, {_interval(gain, metric)}"
    if low <= 0 <= high:
        return f"not reliably different from {rival} ({size})"
    return f"{'better' if _better(metric) * low > 0 else 'worse'} than {rival} ({size})"


def _better(metric: str) -> int:
    return -1 if metric in DISTANCES else 1


def _scores(row: Row, metrics: tuple[str, str]) -> str:
    scores = [f"{METRIC_NAMES[name]} {_value(row[name], name)}" for name in metrics if row[name] is not None]
    if row[f"{metrics[0]}_low"] is not None:
        scores[0] += f" ({_interval(row, metrics[0])})"
    return (" and ".join(scores) or "no defined score") + ", where lower is better" * (metrics[0] in DISTANCES)


def _interval(row: Row, metric: str) -> str:
    return f"95% interval {number(row[f'{metric}_low'], metric)} to {number(row[f'{metric}_high'], metric)}"


def _value(value: float, metric: str) -> str:
    return f"{number(value, metric)}{'%' * (metric in words.PERCENTS)}"


def about(result: ProbeResult) -> list[str]:
    """Where the target came from, how the rows were used, and what was left out."""
    study, lines = result.features.study, []
    for name, data in study.datasets.items():
        said = [data.description] if data.description else []
        if study.target.column != "target" and {"clear", "ambiguous", "undecided"} <= set(data.counts):
            said += [how_labelled(data), f"That gives {account.summary(data)}"]
        used = Counter(study.examples.filter(config=name)["split"])
        splits = ", ".join(f"{count:,} {split}" for split, count in used.items())
        said.append(f"Each of {used['test']:,} rows is tested once." if study.folds else f"Rows used: {splits}.")
        lines.append(f"{name}: {' '.join([*said, *account.left_out(data)])}")
    if study.target.name.startswith("variability ("):
        lines.append("The target is the mean distance between two people's productions for the same context.")
    if study.folds and not result.members:
        chosen = "; ".join(", ".join(map(str, choice.layers)) for choice in result.choices)
        lines.append(
            f"Groups of rows stay whole, and each fold makes its own choices. The folds chose layers {chosen}."
        )
    return lines + study.notes


def detector_summary(about: Row) -> str:
    if "threshold" not in about:
        return f"It predicts {about['target']['name']}."
    lines = [f"At a base rate of {about['base_rate']:.1%}, it flags probabilities above {about['threshold']:.3f}."]
    for test in about["test"]:
        precision = "undefined" if test["precision"] is None else f"{test['precision']:.1%}"
        lines.append(f"On {test['tested_on']} at that rate: precision {precision}, recall {test['recall']:.1%}.")
    return " ".join(lines)


def reproduction_finding(reproduction: Reproduction) -> list[str]:
    """Of Table 4, the paper's main result."""
    sentences = []
    for experiment, result in reproduction.results.items():
        if experiment.table == 4:
            name = result.features.study.names("train")[0]
            row = reproduction.table.filter(table=4, method="chosen", tested_on=name).row(0, named=True)
            beside = [("the paper's best is", row["paper"]), ("a shortcut with no model reaches", row["best_shortcut"])]
            others = " and ".join(f"{what} {_value(value, 'accuracy')}" for what, value in beside if value)
            ours = f"On {name} the probe's accuracy is {_value(row['accuracy'], 'accuracy')}"
            sentences.append(f"{ours}, where {others}." if others else f"{ours}.")
            sentences += _against_baselines(result, name, "accuracy")
    return sentences
