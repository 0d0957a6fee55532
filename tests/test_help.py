import re
import shlex

import pytest

from robustqa.api.jobs.benchmark import BenchmarkSettings
from robustqa.cli.commands import COMMANDS, job_of
from robustqa.cli.parsing import flag_of, parse
from robustqa.tasks.registry import TASKS


@pytest.mark.parametrize("command", COMMANDS)
def test_help_is_short_and_opens_with_examples_that_parse(cli, command):
    short, whole = (cli(command, flag).out for flag in ("--help", "--help-all"))
    lines, fields = short.splitlines(), job_of(command)[1].model_fields
    assert len(lines) <= 60
    assert max(map(len, lines)) <= 100
    assert lines[1].startswith(f"  robustqa {command} ")
    assert not re.search(r"Default: (null|None)", whole)
    assert all(f"\n  {flag_of(name, field)}" in whole for name, field in fields.items())
    for example in COMMANDS[command]:
        job_of(command)[1].model_validate(parse(fields, shlex.split(example), "null"))


def test_presets_are_listed_by_purpose_with_the_ablations_apart(cli):
    presets, ablations = cli("finetune", "--help").out.split("Presets:")[1].split("ablations:")
    assert ("recommended" in presets, "zeta" in presets, "zeta" in ablations) == (True, False, True)
    choices = re.search(r"--preset \{(.*)\}", cli("finetune", "--help-all").out).group(1).split(",")
    assert set(choices) == {name for spec in TASKS.values() for name in spec.presets}


def test_predicts_help_has_no_training_flag(cli):
    assert not re.search("--(lr|triplet|association|mentions|preset)", cli("predict", "--help").out)


@pytest.mark.parametrize("shots", ["--shots 4,16", "--shots 4 --shots 16", "--shots [4,16]", "--shots=4,16"])
def test_a_list_may_be_written_in_every_released_way(shots):
    given = parse(BenchmarkSettings.model_fields, [*shots.split(), "--train-layers", "null"], "null")
    assert given == {"shots": ["4", "16"], "train_layers": None}
