"""The translator from Python to C, against numba."""

import ctypes
import importlib.util
import itertools
import re
import shutil
import subprocess
import sys

import numba
import numpy as np
import pytest
from helpers import STRICT
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from lighttune_agents.export.source import INCLUDES
from lighttune_agents.export.translation.functions import translated
from lighttune_agents.export.translation.program import Program
from lighttune_agents.export.translation.scope import Untranslatable
from lighttune_agents.export.translation.values import INT, REAL
from lighttune_agents.rules import record

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
STATE = record(reals=(float, 5), wholes=(int, 5), small=np.int8, medium=np.int32, grid=(float, (3, 4)), out=(float, 40))
HEAD = """import math
import numpy as np
from numba.extending import register_jitable
from lighttune_agents.rules import local, record
SIZES, STEPS, HALF, THREE = np.array([3, -1, 4, 1, 5]), (0.5, 1.5, -2.0), 0.5, 3
WORK = record(sums=(float, 3), count=int)
@register_jitable
def both(a, b=2):
    return a + b, a * 0.5
@register_jitable
def bump(s):
    s.wholes[0] += 1
    return s.wholes[0]
def f(s, i, j, x, y):
"""
FIRST_LINE = HEAD.count("\n") + 1
NUMBERS = itertools.count()


def function_of(body, folder):
    path = folder / f"subject_{next(NUMBERS)}.py"
    path.write_text(HEAD + "".join(f"    {line}\n" for line in body.strip("\n").splitlines()), "utf-8")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    sys.modules[path.stem] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.f


def c_of(function):
    program = Program()
    name = translated(program, function, [STATE, INT, INT, REAL, REAL]).name
    head = f"void run({program.type_name(STATE)} *s, int64_t i, int64_t j, double x, double y)"
    call = f"{head} {{ {name}(s, i, j, x, y); }}"
    return "\n\n".join([INCLUDES, *program.needed_by(call), call])


def assert_twins(body, folder, flags=("-w",)):
    function = function_of(body, folder)
    library = folder / f"{function.__module__}.so"
    command = ["cc", "-std=c99", "-O1", "-fwrapv", *flags, "-shared", "-fPIC", "-x", "c", "-", "-lm", "-o", library]
    done = subprocess.run(command, input=c_of(function), text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    in_c, in_numba = ctypes.CDLL(str(library)).run, numba.njit(error_model="numpy")(function)
    in_c.argtypes = ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64, ctypes.c_double, ctypes.c_double
    rng = np.random.default_rng(0)
    for _ in range(30):
        state = np.zeros(1, STATE)
        state["reals"], state["grid"] = rng.integers(-20, 20, 5) / 4, rng.normal(size=(3, 4))
        state["wholes"], state["small"], state["medium"] = rng.integers(-9, 9, 5), rng.integers(-128, 128), 2**30
        twin, arguments = state.copy(), [*rng.integers(-7, 8, 2).tolist(), *(rng.integers(-30, 30, 2) / 4).tolist()]
        in_c(state.ctypes.data, *arguments)
        in_numba(twin[0], *arguments)
        for name in STATE.names:
            np.testing.assert_allclose(state[name], twin[name], rtol=1e-9, atol=1e-12, err_msg=f"{arguments}\n{body}")


# By letter: whole numbers (i, j), real ones (x, y) and flags (p, q).
LEAVES = {
    "i": ["i", "j", "s.small", "s.medium", "s.wholes[-2]", "SIZES[-1]", "THREE", "2", "(-3)"],
    "x": ["x", "y", "s.reals[-1]", "s.reals[1]", "STEPS[2]", "HALF", "2.0", "(-0.25)"],
    "p": ["(i < j)", "(x >= y)", "True"],
}
TEMPLATES = {
    "i": "{i} + {j};{i} - {j};{i} * {j} % 1001;{i} // {j};{i} % {j};-{i};abs({i});min({i}, {j});max({i}, {p});"
    "{i} if {p} else {j};{p} + {q};{i} >> 2;{i} % 99 << {j} % 5;{i} & {j};{i} ^ 5 | {j};({i} % 9) ** 3;"
    "int(math.atan({x}) * 9);s.wholes[{i} % 10 - 5];len(s.reals[{i}:{j}])",
    "x": "{x} + {y};{x} - {y};{x} * {i};{i} / ({j} + 0.5);{x} / 4;{x} % 1.5;{x} // 2;{i} % -2.5;-{x};abs({x});"
    "min({x}, {i});max({x}, {y}, 0);{x} if {i} else {j};{x} ** 2;2 ** math.atan({x});{p} * {x};np.floor({x});"
    "np.rint({x});math.copysign({x}, {y} + 0.1);s.reals[{i}:].sum();s.grid[{i} % 3, -1]",
    "p": "{i} < {x};{x} <= {y} < 3;{i} == {j};{p} and {q};{p} or not {q};not {i};not {x};{p} != {q};{p} & {q}",
}


@st.composite
def expressions(draw, letter, depth):
    letter = {"j": "i", "y": "x", "q": "p"}.get(letter, letter)
    if not depth:
        return draw(st.sampled_from(LEAVES[letter]))
    template = draw(st.sampled_from(TEMPLATES[letter].split(";")))
    return "(" + re.sub(r"{(\w)}", lambda part: draw(expressions(part[1], depth - 1)), template) + ")"


@pytest.mark.slow
@settings(
    max_examples=6, derandomize=True, deadline=None, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
)
@given(st.lists(st.one_of([expressions(kind, 3) for kind in "ixp"]), min_size=40, max_size=40, unique=True))
def test_generated_expressions_have_numbas_values(tmp_path, texts):
    assert_twins("\n".join(f"s.out[{place}] = {text}" for place, text in enumerate(texts)), tmp_path)


STATEMENTS = {
    "swaps": "x, y = y, x\ns.reals[0], s.reals[1] = s.reals[1], s.reals[0]\ns.out[0] = s.out[1] = x - s.out[0] + 2 * y",
    "swaps through an alias": "row = s.grid[1]\nrow[0], s.out[0] = x, s.grid[1, 0]\ns.small, s.medium = i, s.small",
    "a type that widens": "total = 0\nfor value in s.reals:\n    total += value\ns.out[0] = total",
    "a range is worked out once": "for k in range(abs(i)):\n    i += 1\n    s.out[0] += k\ns.medium = 3\n"
    "for k in range(s.medium):\n    s.medium += 1",
    "a value outlives its round": "for k in range(6, 0, -2):\n    if k == 6:\n        last = x\n    s.out[k] = last\n"
    "    last = k",
    "while and continue": "k = 0\nwhile True:\n    k += 1\n    if k % 2:\n        continue\n    elif k > i:\n"
    "        break\ns.out[0] = k",
    "slices and fills": "s.reals[i:j] = x\npart = s.grid[-1, 1:]\npart[-1] = len(part)\ns.out[0] = max(s.wholes) + "
    "s.reals.mean() + s.reals.min()",
    "enumerate": "for k, size in enumerate(SIZES):\n    s.out[k] = size * STEPS[k % len(STEPS)]",
    "calls": "a, b = both(i)\n_, c = both(b=x, a=y)\ns.out[0] = a + b + c\ns.wholes[1] = bump(s)\na += bump(s)\n"
    "s.out[1] = a\nunread = bump(s)",
    "locals are zeros each time": "for k in range(3):\n    work = local(WORK)\n    work.sums[k] += x\n"
    "    work.count += 1\n    s.out[k] = work.sums.sum() + work.count",
    "roundings": "s.out[0] = round(x) + 10 * math.floor(y) + 100 * math.ceil(x)\ns.small = x\ns.out[1] = s.medium * 8",
    "C's names": "long, exp, int_t, NAN = x, y, i, j\ns.out[0] = long + math.exp(exp) + int_t + NAN  # */ ??/ \\",
    "what is not a number": "s.out[0] = max(x, math.nan)\ns.out[1] = min(math.nan, x)\ns.out[2] = -math.inf\n"
    "s.out[3] = math.isnan(s.out[1]) + math.isinf(s.out[2]) + (not math.isfinite(x))",
}


@pytest.mark.parametrize("name", STATEMENTS)
def test_statements_do_what_they_do_in_numba_without_a_warning(tmp_path, name):
    assert_twins(STATEMENTS[name], tmp_path, STRICT)


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("x = sum([own for own in s.reals])", "write a loop"),
        ("x = [1.0, 2.0][i]", "constant NumPy array"),
        ("x = np.argmax(s.reals)", "write a loop"),
        ("x = np.zeros(3)", "write a loop"),
        ("x = np.mean(s.reals)", "write a loop"),
        ("x = np.random.rand()", "call your own functions"),
        ("x = s.reals * 2", "write a loop"),
        ("x = s.reals.std()", "write a loop"),
        ("x = s.reals[::2].sum()", "without a step"),
        ("x = s.reals[x]", "whole number"),
        ("x = s.reals[5]", "from 0 to 4"),
        ("x = s.realz[0]", "it has reals"),
        ("x = i or j", "a if a else b"),
        ("x = i in (1, 2)", "compare with"),
        ("x = None", "math.nan"),
        ("x = 2**i", "such as 2.0"),
        ("x = bump(s) + s.wholes[0]", "a line of its own"),
        ("x = missing", "define missing"),
        ("SIZES[0] = 1", "constants cannot change"),
        ("print(x)", "call your own functions"),
        ("raise ValueError", "go on with a safe value"),
        ("assert x", "go on with a safe value"),
        ("f(s, i, j, x, y)", "must not call itself"),
        ("for i in range(3): x = 1.0", "count with another name"),
        ("for a, b in zip(s.reals, s.wholes): x = a", "loop over range"),
        ("with x: pass", "write it with assignments"),
        ("x = (lambda: 1)()", "call your own functions"),
    ],
)
def test_what_is_outside_the_subset_is_refused_with_its_line_and_a_way_out(tmp_path, line, advice):
    function = function_of(f"y = 1.0\n{line}", tmp_path)
    with pytest.raises(Untranslatable) as refusal:
        c_of(function)
    assert str(refusal.value).startswith(f"{function.__code__.co_filename}, line {FIRST_LINE + 1}: ")
    assert advice in str(refusal.value)


def test_a_counter_is_not_read_after_its_loop(tmp_path):
    with pytest.raises(Untranslatable, match=f"line {FIRST_LINE + 2}.*only within its loop"):
        c_of(function_of("for k in range(3):\n    pass\ns.out[0] = k", tmp_path))


def test_names_and_comments_are_kept(tmp_path):
    source = c_of(function_of('"""What it does."""\n# Why it does so.\nmargin_db = x\ns.out[0] = margin_db', tmp_path))
    assert "/* What it does. */" in source and "/* Why it does so. */\n    double margin_db = x;" in source
