"""For each parser, sound inputs for a search to start from, and words worth splicing into them."""

import json

from tests.faults import parsers
from tests.stand_ins.gpu import amd_smi_json, rocm_smi_json

_DIGEST = "0123456789abcdef" * 2
_JSON_WORDS = '{ } [ ] , : " null true -1 0 1e999 -1e308 NaN Infinity "" "N/A" ../ / \\\\'
_JSON = [
    *_JSON_WORDS.split(),
    *("\\ud800", "\\u0000", "\\n", "9" * 30, "9" * 5000, "[" * 400, "[" * 2000, "é"),
]
_OPTIONS = """
--grid --grid= --gpu --env --timeout --budget --max-price --nodes --parallel --secret -i -o -b -f -t
= , : ' " “ ( ) [ ] { } {{ }} # \\ $ {name} {rate:.2f} {count:c} {count:>99999999999} {config.lr}
{name.upper} nan inf -1 0 1e999 ² ٣ 99999999999999999999 h --
"""
_CODE = """
if else: for in while try: except finally: with as def class lambda return yield await async del
global nonlocal match case import from * ** := = += @ . , : ; ( ) [ ] { } ' " ''' f" # \\ ! !! % %%
%%bash %%time %%capture %%writefile %time %timeit %pip %env %run ? $ $( ${ ` << EOF && || | >
os.system subprocess.run nvidia-smi torch.cuda pip install docker run -c -r == x 0 -1 1e999 None
"""
_CODE_WORDS = [*_CODE.split(), " ", "\n", "\n    ", "\r", "\0", "\f", "é", "\ud800", "(" * 300]
_CELLS = [
    "import torch, os\nif torch.cuda.is_available():\n    os.system(f'nvidia-smi -i {n[0]}')",
    "%%bash -s $x\nfor p in a b; do pip install cupy-cuda12x==${V:-1}; done <<EOF\n$(ls)\nEOF",
    "%pip install -r a.txt torch==2.1+cu121\nfiles = !ls {folder} $name\n%time y = f(x)",
    "@d\nclass A(B, k=v):\n  def f(self, *a: T, b=c):\n    global g\n    g = [i for i in a]",
    "match p:\n    case {'a': [x, *r], **k} if (w := x): del z[0].y\n    case P(q=x) | x: pass",
    "try: a\nexcept* E as e: b\nwhile c:\n    with d as (e, f): break\nelse: g += lambda: h",
    "torch[a]>=2,<3 ; python_version > '3'\n--index-url https://x/cu121\n-e git+https://x#egg=cudf",
    "cmd = ['docker', 'run', '--gpus', 'all'] + 'a %s' % 2 * x[1:].split()\nsubprocess.run(cmd)",
]
_RECORDS = [
    {"kind": "started", "worker": "w"},
    {"kind": "stdout", "text": "a"},
    {"kind": "display", "data": {"text/plain": [1.5]}, "metadata": {}},
    {"kind": "progress", "message": "m", "done_bytes": 1, "total_bytes": 2},
    {"kind": "packages", "pins": ["a==1"]},
    {"kind": "artifact", "number": 0, "path": "a/b.txt", "size": 1, "sha256": _DIGEST * 2},
    {"kind": "withdrawn", "path": "a/b.txt"},
    {"kind": "value", "name": "wanted", "number": 1, "size": 1, "preview": 1},
    {"kind": "ended", "reason": "completed", "exit_code": 0, "message": "", "worker_died": False},
]
_LINES = [json.dumps({"time": 1, **record}) for record in _RECORDS]

SAMPLES = {
    parsers.check_frame_header: (['{"kind": "missing", "job": "a", "cause": [1.5, {}]}'], _JSON),
    parsers.check_magic_line: (
        [
            "-t a,b --gpu MI300X:2 --env 'A={name}' --env J={\"a\": [1]} --timeout 1h30m # why",
            "--grid lr=[0.1, f('a]')] --grid=n=range(3) --parallel 2 -o a,b --budget $1.5",
        ],
        [*_OPTIONS.split(), " ", "\0"],
    ),
    parsers.check_smi_output: (
        [f"WARNING: [a]\n{rocm_smi_json(5, count=2)}", amd_smi_json(5)],
        _JSON,
    ),
    parsers.check_screening: (_CELLS, _CODE_WORDS),
    parsers.check_names: (_CELLS, _CODE_WORDS),
    parsers.check_manifest: ([json.dumps([["a/b.py", _DIGEST, 1, False]] * 2)], _JSON),
    parsers.check_journal: (["\n".join(_LINES), "\n".join(_LINES[::-1]), *_LINES], _JSON),
}


def run_check(check, text):
    takes_bytes = bytes in check.__annotations__.values()
    check(text.encode(errors="surrogatepass") if takes_bytes else text)
