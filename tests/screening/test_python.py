import pytest

from jupyter_junglegrid.screening import Workload, screen, screen_notebook
from tests.screening.outcomes import cases, outcome

SMI = "subprocess.run(['nvidia-smi'])"


@cases(
    block=[
        "import os, pycuda.driver as drv",
        "from cuda import cudart",
        "from cuda.bindings import driver",
        "import cuda.core.experimental",
        "from cuml.cluster import KMeans",
        "import cugraph",
        "import nvmath",
        "import cuda.compute",
        "from cuda import coop",
        "import cutlass.cute as cute",
        "from nvidia import nvimgcodec",
        "!nvc++ -stdpar=gpu a.cpp",
        "!nvfortran -acc a.f90",
        "%%cudf.pandas.line_profile\nx = 1",
        "%%cuml.accel.profile\nx = 1",
        "%%ncu -o report\nx = 1",
        "import torch_tensorrt",
        "from nvidia.dali import pipeline_def",
        "from nvidia import dali",
        "import flash_attn_interface",
        "import importlib\ntrt = importlib.import_module('tensor' + 'rt')",
        "__import__('pycuda.autoinit')",
        "exec('import tensorrt')",
        "from pynvml import nvmlInit as start\nstart()",
        "from pynvml import *\nnvmlInit()",
        "import pynvml as nv\nnv.nvmlInit()",
        "import pynvml\ngetattr(pynvml, 'nvmlInit')()",
        "from ctypes import cdll\ncdll.LoadLibrary('/usr/lib/libcuda.so.1')",
        "import ctypes as c\nname = 'libcudart.so'\nc.CDLL(name)",
    ],
    warn=[
        "import cupy as cp",
        "import cupynumeric as np",
        "import warp as wp\nwp.init()",
        "from numba import cuda",
        "import numba\n@numba.cuda.jit\ndef k(): pass",
        "import bitsandbytes, xformers.ops",
        "from vllm import LLM",
        "from apex import amp",
        "import transformer_engine.pytorch as te",
        "from torch.utils.cpp_extension import load_inline",
        "x.to(torch.float8_e4m3fn)",
        "import xgboost as xgb\nxgb.XGBClassifier(device='cuda')",
        "import xgboost as xgb\np = {'device': 'cuda:0'}\nxgb.train(p, data)",
        "import onnxruntime as ort\nort.InferenceSession(p, providers=['CUDAExecutionProvider'])",
    ],
    clean=[
        "import pynvml",
        "import tritonclient.http, triton, faiss, liger_kernel",
        "from torch import cuda\ncuda.nvtx.range_push('a')",
        "from . import cudf",
        "import warp, nvtx\nfrom torch.backends import cudnn",
        "import cudf_notes, my.tensorrt",
        "x.to(torch.float8_e4m3fnuz)",
        "import ctypes\nctypes.CDLL('libamdhip64.so')",
        "import xgboost as xgb\nxgb.XGBClassifier(device='cpu')",
        "load_dataset('nvidia/HelpSteer2')",
        "torch.profiler.profile(activities=[ProfilerActivity.CUDA])",
        "def nvmlInit(): pass\nnvmlInit()",
    ],
)
def test_imports_and_names(case, expected):
    assert outcome(code=case) == expected


@cases(
    block=[
        "import subprocess as sp\nsp.Popen(['nvidia-smi', '-L'])",
        "from subprocess import check_output as out\nout('nvidia-smi | head', shell=True)",
        "from os import system\nsystem('nvcc -V')",
        "os.popen('nvidia-smi').read()",
        "print(subprocess.getoutput('nvidia-smi'))",
        "subprocess.run(args=('ncu', './a'))",
        "tool = 'nvidia-smi'\ncommand = [tool, '-L']\nsubprocess.run(command)",
        "os.system(f'nvcc -o {target} {source}')",
        "v = 12\nos.system(f'{sys.executable} -m pip install cupy-cuda{v}x')",
        "os.system('nsys profile %s' % script)",
        "os.system('{} -L'.format('nvidia-smi'))",
        "os.system(' '.join(['nvcc', path]))",
        "subprocess.run('nvidia-smi -L'.split())",
        "subprocess.run(shlex.split('sudo nvidia-smi -pm 1'))",
        "c = ['pip', 'install']\nc.append('pycuda')\nsubprocess.run(c)",
        "c = ['pip', 'install']\nc += ['tensorrt']\nsubprocess.run(c)",
        "p = ['pycuda']\nsubprocess.run([sys.executable, '-m', 'pip', 'install', *p])",
        "for p in ['numpy', 'pycuda']:\n    subprocess.run(['pip', 'install', p])",
        "c = 'nvidia-smi'\nif verbose:\n    c += ' -q'\nos.system(c)",
        "c = ['nvcc', 'a.cu']\nif debug:\n    c.append('-g')\nsubprocess.run(c)",
        "for i, c in enumerate(['ls', 'nvidia-smi']):\n    os.system(c)",
        "for i, x in enumerate(['a', 'b']):\n    if i == 1:\n        os.system('nvcc')",
        "[os.system(c) for c in ('ls', 'nvidia-smi')]",
        "tools = {'smi': 'nvidia-smi'}\nos.system(tools['smi'])",
        "subprocess.run([os.path.join(home, 'bin', 'nvcc')])",
        "subprocess.run([str(Path(home) / 'bin' / 'nvcc')])",
        "subprocess.run(['bash', '-c', 'nvidia-smi'])",
        "os.execvp('nvidia-smi', ['nvidia-smi'])",
        "await asyncio.create_subprocess_exec('nvidia-smi', '-L')",
        "get_ipython().system('nvidia-smi')",
        "from IPython import get_ipython\nip = get_ipython()\n"
        "ip.run_line_magic('pip', 'install pycuda')",
        "os.environ['CMAKE_ARGS'] = '-DGGML_CUDA=on'",
        "subprocess.run(['make'], env={**os.environ, 'LLAMA_CUBLAS': '1'})",
        "Path('a.sh').write_text('nvidia-smi')\nos.system('bash a.sh')",
        "def sh(c):\n    subprocess.run(c, shell=True)\nsh('ls')\nsh('nvidia-smi')",
        "def sh(*words, **options):\n    subprocess.run(words, **options)\nsh('nvcc', check=True)",
        "def main():\n    import tensorrt\nif __name__ == '__main__':\n    main()",
        "class E:\n    def __init__(self):\n        import tensorrt\nE()",
        "class E:\n    def go(self):\n        import tensorrt\ne = E()\ne.go()",
        "def work():\n    import tensorrt\nthreading.Thread(target=work).start()",
        "(lambda: os.system('nvidia-smi'))()",
    ],
    warn=[
        "def later():\n    import tensorrt",
        "class E:\n    def go(self):\n        import cudf\nE()",
    ],
    clean=[
        "command = 'nvidia-smi'\nprint(command)",
        "command = 'nvidia-smi'\ncommand = 'amd-smi'\nos.system(command)",
        "subprocess.run(['echo', 'nvidia-smi'])",
        "subprocess.run(['grep', '-r', 'nvcc', '.'])",
        "subprocess.run(['pip', 'uninstall', '-y', 'pycuda'])",
        "def system(c): print(c)\nsystem('nvidia-smi')",
        "runner.run('nvidia-smi')",
        "exec(f'{head}:{body}:')",
        "os.environ['CMAKE_ARGS'] = '-DGGML_CUDA=OFF -DGGML_HIP=ON'",
        "os.environ['TORCH_CUDA_ARCH_LIST'] = '8.0'",
        "def f(n):\n    return f(n - 1)\nf(3)",
    ],
)
def test_programs_that_python_starts(case, expected):
    assert outcome(code=case) == expected


@cases(
    block=[
        f"if torch.cuda.device_count() > 0:\n    {SMI}",
        f"on = 'cuda' if torch.cuda.is_available() else 'cpu'\nif on == 'cuda':\n    {SMI}",
        f"if use_cuda:\n    {SMI}",
        f"if torch.version.hip:\n    {SMI}",
        f"if not shutil.which('nvidia-smi'):\n    {SMI}",
        f"if shutil.which('git'):\n    {SMI}",
        f"if shutil.which('nvidia-smi'):\n    print('found')\n{SMI}",
        f"if shutil.which('nvidia-smi') or True:\n    {SMI}",
        f"if sys.platform == 'linux':\n    {SMI}",
        f"i = 0\nwhile i < 9:\n    if i == 5:\n        {SMI}\n    i += 1",
        f"ok = shutil.which('nvidia-smi')\nif not ok:\n    sys.exit(1)\n{SMI}",
        "if shutil.which('nvcc') is None:\n    raise RuntimeError('needs CUDA')",
        "assert torch.version.cuda",
        f"try:\n    {SMI}\nexcept ValueError:\n    pass",
        f"try:\n    {SMI}\nexcept subprocess.CalledProcessError:\n    pass",
        "try:\n    import tensorrt\nfinally:\n    print('done')",
        "try:\n    import tensorrt\nexcept ImportError:\n    print('no')\n    raise",
        "try:\n    import tensorrt\nexcept ImportError:\n    sys.exit('no')",
        "def die():\n    sys.exit(1)\ntry:\n    import tensorrt\nexcept ImportError:\n    die()",
        "try:\n    import tensorrt\nexcept ImportError:\n    import pycuda",
        "try:\n    import cudf\nexcept ImportError:\n    print('no')\ncudf.DataFrame()",
        "try:\n    import cudf\nexcept ImportError:\n    !pip install cudf-cu12",
        "try:\n    import numpy\nexcept ImportError:\n    pass\nelse:\n    import cudf",
        "try:\n    subprocess.check_call(['pip', 'install', 'pycuda'])\n"
        "except Exception:\n    pass",
        "try:\n    def f():\n        import cudf\nexcept ImportError:\n    pass\nf()",
        "import pynvml\ntry:\n    pynvml.nvmlInit()\nexcept ImportError:\n    pass",
        "with contextlib.suppress(KeyError):\n    import cudf",
        "if os.system('nvidia-smi') != 0:\n    raise RuntimeError('no GPU')",
        "if subprocess.run(['nvidia-smi']).returncode == 0:\n    print('ok')",
    ],
    warn=[
        "if args.backend == 'tensorrt':\n    import tensorrt",
        f"if IS_NVIDIA:\n    {SMI}",
        "if os.environ.get('USE_TRT'):\n    import tensorrt",
        "try:\n    os.system('nvidia-smi')\nexcept Exception:\n    pass",
        f"try:\n    subprocess.run(['rocm-smi'])\nexcept FileNotFoundError:\n    {SMI}",
    ],
    clean=[
        "if False:\n    import tensorrt",
        "USE = False\nif USE:\n    import tensorrt",
        "while 0:\n    import tensorrt",
        "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    import cudf",
        "def f():\n    return\n    import cudf\nf()",
        "def f(fast=False):\n    if fast:\n        import cudf\nf()",
        "sys.exit(0)\nimport cudf",
        f"if sys.platform == 'win32':\n    {SMI}",
        f"if not torch.cuda.is_available():\n    {SMI}",
        f"if torch.version.hip is None:\n    {SMI}",
        f"if getattr(torch.version, 'hip', None):\n    pass\nelse:\n    {SMI}",
        f"if torch.cuda.is_available() and not torch.version.hip:\n    {SMI}",
        f"if verbose and torch.version.cuda:\n    {SMI}",
        f"if 'NVIDIA' in torch.cuda.get_device_name(0):\n    {SMI}",
        f"if 'nvidia' in torch.cuda.get_device_name().lower():\n    {SMI}",
        f"if os.path.exists('/dev/nvidia0'):\n    {SMI}",
        f"from pathlib import Path\nif Path('/proc/driver/nvidia').exists():\n    {SMI}",
        f"from shutil import which\nok = which('nvidia-smi') is not None\nif ok:\n    {SMI}",
        f"def has(t):\n    return bool(shutil.which(t))\nif has('nvidia-smi'):\n    {SMI}",
        f"def show():\n    if not shutil.which('nvidia-smi'):\n        return\n    {SMI}\nshow()",
        f"shutil.which('nvidia-smi') and {SMI}",
        "if smi := shutil.which('nvidia-smi'):\n    subprocess.run([smi])",
        "os.system('rocm-smi' if torch.version.hip else 'nvidia-smi')",
        "os.system(shutil.which('nvidia-smi') or 'amd-smi')",
        "for t in ('nvidia-smi', 'amd-smi'):\n    if shutil.which(t):\n        os.system(t)",
        "for t in ('nvidia-smi', 'amd-smi'):\n"
        "    try:\n        subprocess.run([t])\n        break\n"
        "    except OSError:\n        continue",
        "if importlib.util.find_spec('cudf'):\n    import cudf",
        "if ctypes.util.find_library('cuda'):\n    ctypes.CDLL('libcuda.so')",
        "if os.system('nvidia-smi') == 0:\n    import pycuda",
        "r = subprocess.run('nvidia-smi', shell=True)\nif r.returncode:\n    print('none')",
        "try:\n    import cudf\n    FAST = True\nexcept ImportError:\n    FAST = False\n"
        "if FAST:\n    import cuml",
        "try:\n    import cudf\nexcept ModuleNotFoundError:\n    cudf = None\n"
        "if cudf is not None:\n    import cuml",
        "try:\n    import cudf\nexcept:\n    pass\nelse:\n    import cuml",
        "try:\n    import cupy as xp\nexcept ImportError:\n    import numpy as xp",
        "try:\n    ctypes.CDLL('libcuda.so.1')\nexcept OSError:\n    pass",
        "try:\n    pynvml.nvmlInit()\nexcept pynvml.NVMLError:\n    pass",
        "try:\n    subprocess.check_output('nvidia-smi', shell=True)\n"
        "except subprocess.CalledProcessError:\n    pass",
        f"def f():\n    {SMI}\ntry:\n    f()\nexcept OSError:\n    pass",
        f"def ok():\n    try:\n        {SMI}\n        return True\n    except OSError:\n"
        "        return False\nif ok():\n    import pycuda",
        "with contextlib.suppress(ImportError):\n    import cudf",
        "match 'amd':\n    case 'nv':\n        import cudf\n    case _:\n        pass",
        "assert torch.cuda.is_available() and torch.version.hip",
        "if not torch.cuda.is_available():\n    raise RuntimeError('needs an NVIDIA or AMD GPU')",
    ],
)
def test_only_a_guard_that_is_false_on_amd_guards(case, expected):
    assert outcome(code=case) == expected


@cases(
    block=[
        "!!nvidia-smi",
        "for i in range(2):\n    !nvidia-smi",
        "a, b = !nvidia-smi -L",
        "%sx nvidia-smi",
        "pip install pycuda",
        "%uv pip install pycuda",
        "%mamba install cudatoolkit",
        "p = 'pycuda'\n!pip install {p}",
        "p = 'pycuda'\n%pip install $p",
        "import sys\n!{sys.executable} -m pip install pycuda",
        "!nvcc {flags} -o {out} a.cu",
        "%env CMAKE_ARGS=-DLLAMA_CUBLAS=on",
        "%load_ext cudf.pandas",
        "%load_ext nvcc4jupyter",
        "%time import tensorrt",
        "%timeit -n 1 -r 1 os.system('nvidia-smi')",
        "t = %time os.system('nvidia-smi')",
        "%%cuda\n__global__ void k() {}",
        "%%time\n!nvidia-smi",
        "%%capture out\n%%bash\nnvidia-smi",
        "%%timeit -n1\nimport cudf",
        "%%sh\nnvidia-smi",
        "%%script bash --out x\nnvidia-smi",
        "%%python\nimport cudf",
        "%%junglegrid --image nvidia/cuda:12.4.1-base-ubuntu22.04\nprint(1)",
        "%%junglegrid -t byo --pip pycuda\nprint(1)",
        "    import cudf\n    print(1)",
        ">>> import cudf",
        "\ufeffimport cudf\r\n!ls\r\n",
        '!echo "it\'s"\nx = (1\n     % 2)\nimport cudf',
    ],
    warn=["%%writefile a.py\nimport cudf", "%%writefile requirements.txt\npycuda"],
    clean=[
        "%%writefile k.cu\n__global__ void k() {}",
        "%%writefile notes.md\nnvidia-smi",
        "%%markdown\nimport cudf",
        "%%sql\nselect * from nvcc",
        "%%script false --no-raise-error\nnvidia-smi",
        "text = '''\n!nvidia-smi\n'''\n!ls",
        "if shutil.which('nvidia-smi'):\n    !nvidia-smi",
        "!awk '{print $1}' ${HOME}/a",
        "torch.cuda?",
        "%matplotlib inline",
    ],
)
def test_ipython_syntax(case, expected):
    assert outcome(code=case) == expected


@pytest.mark.parametrize(
    ("code", "line"),
    [
        ("\n\n!ls \\\n  -l\nimport cudf", 5),
        ("x = !ls \\\n  -l\n!nvidia-smi", 3),
        ("\n%%bash\necho a \\\n b\n\nnvcc", 6),
        ("%%time\n%%capture\n\nimport cudf", 4),
        ("%%bash\npython - <<EOF\nimport os\nimport cudf\nEOF", 4),
        ("x = 1\nos.system('''\nls\nnvcc''')", 2),
        ("def f():\n    import cudf\n\nf()", 2),
    ],
)
def test_a_finding_has_the_line_that_the_user_sees(code, line):
    assert [finding.line for finding in screen(Workload(code=code)).findings] == [line]


@pytest.mark.parametrize(
    ("cells", "places"),
    [
        (["import subprocess as sp\nc = 'nvcc'", "", "\nsp.run([c])"], [(3, 2)]),
        (["x = 1\ndef f():\n    import cudf", "f()"], [(1, 3)]),
        (["%%writefile a.py\nimport cudf", "!python a.py"], [(2, 1)]),
        (["%%writefile a.py\nimport cudf", "%run a.py"], [(2, 1)]),
        (["%%writefile r.txt\npycuda", "%pip install -r ./r.txt"], [(2, 1)]),
        (["ok = shutil.which('nvcc')", "if ok:\n    !nvcc a.cu"], []),
        (["def broken(:", "import cudf"], [(2, 1)]),
    ],
)
def test_a_notebook_remembers_earlier_cells(cells, places):
    assert [(finding.cell, finding.line) for finding in screen_notebook(cells).blocks] == places
