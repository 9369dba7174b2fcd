"""Judges a program and its arguments, looking through those that only start another."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from . import amd_machine
from .amd_machine import HOLE
from .context import Context, Failure
from .images import check_image
from .installers import INSTALLERS
from .options import names, split_options
from .requirements import check_pip_install
from .rules import Kind
from .settings import check_build_flags, set_variable
from .workload import Workload


class Input(NamedTuple):
    """A program's standard input, where it is known."""

    text: str | None = None
    first_line: int | None = None


class _Wrapper(NamedTuple):
    """A program that runs the rest of its arguments."""

    options_with_value: str = ""
    # How many operands come before the command.
    operands: int = 0


_NO_INPUT = Input()
_MPI = _Wrapper("-n -np --np -N -H --host -hostfile --hostfile -x --map-by --bind-to -ppn")
_CONDA_RUN = _Wrapper("-n --name -p --prefix --cwd")
_WRAPPERS = {
    "sudo": _Wrapper("-u -g -h -p -C -D -R -T -U --user --group"),
    "doas": _Wrapper("-u -C"),
    "env": _Wrapper("-u -C --unset --chdir"),
    "time": _Wrapper("-f -o --format --output"),
    "timeout": _Wrapper("-s -k --signal --kill-after", operands=1),
    "nice": _Wrapper("-n --adjustment"),
    "ionice": _Wrapper("-c -n"),
    "stdbuf": _Wrapper("-i -o -e"),
    "taskset": _Wrapper(operands=1),
    "flock": _Wrapper("-w -E", operands=1),
    "numactl": _Wrapper("-C -N -m -i -p --cpunodebind --membind --physcpubind"),
    "xargs": _Wrapper("-n -I -P -L -d -a -s -E"),
    "strace": _Wrapper("-e -o -p -s"),
    "exec": _Wrapper("-a"),
    "srun": _Wrapper("-n -N -c -p -t -J -A -G -w --gres --gpus --ntasks --nodes --time --mem"),
    "mpirun": _MPI,
    "mpiexec": _MPI,
    "conda run": _CONDA_RUN,
    "mamba run": _CONDA_RUN,
    "micromamba run": _CONDA_RUN,
    **dict.fromkeys(
        ("nohup", "setsid", "command", "builtin", "unbuffer", "poetry run", "pixi run", "pdm run"),
        _Wrapper(),
    ),
}
_SHELLS = names("sh bash zsh dash ksh ash source .")
_PYTHON = re.compile(r"i?python[\d.]*|pypy3?")
_CONTAINER_OPTIONS = names(
    "-e --env --env-file -v --volume -p --publish -w --workdir -u --user --name --runtime --gpus "
    "--device --group-add --security-opt --ipc --shm-size --network --net --entrypoint --mount "
    "--cap-add --cap-drop --ulimit -m --memory --cpus -l --label -h --hostname --platform --pid "
    "--restart --add-host --pull --tmpfs --expose --cpuset-cpus --log-driver --log-opt"
)


def run_program(context: Context, argv: Sequence[str], stdin: Input = _NO_INPUT) -> bool | None:
    """Screen a command, and tell whether it succeeds, if that is known."""
    if not argv:
        return None
    context.spend(1 + (len(argv) >> 3))
    start = len(context.hits)
    name, arguments = argv[0].rpartition("/")[2], argv[1:]
    context.check(Kind.PROGRAM, name.removesuffix(".exe"), Failure.NO_PROGRAM)
    own = len(context.hits)
    status = _follow(context, argv[0], arguments, stdin)
    for hit in context.hits[own:]:
        # The caller sees only the exit status of a program that did start.
        hit.failure = hit.failure and Failure.STATUS
    if any(hit.is_certain_failure for hit in context.hits[start:]):
        return False
    return True if amd_machine.has_program(name) else status


def _follow(context: Context, path: str, arguments: Sequence[str], stdin: Input) -> bool | None:
    name = path.rpartition("/")[2]
    if arguments and f"{name} {arguments[0]}" in _WRAPPERS:
        name, arguments = f"{name} {arguments[0]}", arguments[1:]
    if name in _WRAPPERS:
        return _run_wrapped(context, _WRAPPERS[name], arguments, stdin)
    if name in _SHELLS:
        return _run_shell(context, arguments, stdin)
    if _PYTHON.fullmatch(name) or (name == HOLE and list(arguments[:1]) == ["-m"]):
        return _run_python(context, arguments, stdin)
    if check := _CHECKS.get(name) or INSTALLERS.get(name.rstrip("0123456789.")):
        check(context, arguments)
    elif "/" in path and (text := context.read_file(path)):
        is_python = path.endswith(".py") or "python" in text.partition("\n")[0]
        return (context.python if is_python else context.shell)(context, text)
    return None


def _run_wrapped(
    context: Context, wrapper: _Wrapper, arguments: Sequence[str], stdin: Input
) -> bool | None:
    with_value = wrapper.options_with_value.split()
    command = split_options(arguments, with_value, stop_at_operand=True)[1][wrapper.operands :]
    with context.nested(), context.child_environment():
        while command and re.match(r"\w+=", command[0]):
            name, _, value = command.pop(0).partition("=")
            set_variable(context, name, value)
        return run_program(context, command, stdin)


def _run_shell(context: Context, arguments: Sequence[str], stdin: Input) -> bool | None:
    options, operands = split_options(arguments, ("-o", "-O", "--rcfile"), stop_at_operand=True)
    flags = dict(options)
    if "-n" in flags:
        return None
    if "-c" in flags:
        return context.shell(context, operands[0]) if operands else None
    if operands and "-s" not in flags:
        context.check(Kind.PROGRAM, operands[0].rpartition("/")[2], Failure.STATUS)
        stdin = Input(context.read_file(operands[0]))
    return context.shell(context, stdin.text, stdin.first_line) if stdin.text else None


def _run_python(context: Context, arguments: Sequence[str], stdin: Input) -> bool | None:
    remaining = iter(arguments)
    for word in remaining:
        if option := re.fullmatch(r"-[bBdEiIOqsSuvP]*([cm])(.*)", word, re.DOTALL):
            value = option[2] or next(remaining, "")
            if option[1] == "m":
                _run_module(context, value, list(remaining))
                return None
            stdin = Input(value)
            break
        if word in ("-W", "-X"):
            next(remaining, None)
        elif word == "-":
            break
        elif not word.startswith("-"):
            if word.endswith("setup.py"):
                _check_build(context, list(remaining))
                context.check(Kind.SOURCE, str(context.environment.get("PWD", "")))
            stdin = Input(context.read_file(word))
            break
    return context.python(context, stdin.text, stdin.first_line) if stdin.text else None


def _run_module(context: Context, module: str, arguments: Sequence[str]) -> None:
    if module in INSTALLERS or module == "uv":
        run_program(context, [module, *arguments])
    elif module in ("torch.distributed.run", "torch.distributed.launch"):
        _launch(context, arguments)
    else:
        check_import(context, module)


def check_import(context: Context, module: str) -> None:
    for package in amd_machine.lineage(module):
        if context.check(Kind.MODULE, package, Failure.IMPORT):
            return


def _launch(context: Context, arguments: Sequence[str]) -> None:
    """Screen the script that a launcher such as torchrun starts."""
    script = next((word for word in arguments if word.endswith(".py")), "")
    if text := context.read_file(script):
        context.python(context, text)


def _check_build(context: Context, arguments: Sequence[str]) -> None:
    check_build_flags(context, " ".join(arguments))


def _eval(context: Context, arguments: Sequence[str]) -> None:
    context.shell(context, " ".join(arguments))


def _watch(context: Context, arguments: Sequence[str]) -> None:
    _eval(context, split_options(arguments, ("-n", "--interval"), stop_at_operand=True)[1])


def _su(context: Context, arguments: Sequence[str]) -> None:
    options = dict(split_options(arguments, ("-c", "--command"))[0])
    context.shell(context, options.get("-c") or options.get("--command", ""))


def _uv(context: Context, arguments: Sequence[str]) -> None:
    with_value = names("--with --from --python -p --index --index-url --extra-index-url --project")
    _, words = split_options(arguments, with_value, stop_at_operand=True)
    match words:
        case ["pip" | "tool", "install", *rest] | ["add", *rest]:
            check_pip_install(context, rest)
        case ["pip", "sync", *rest]:
            check_pip_install(context, ["-r", *rest])
        case ["run", *rest] | ["tool", "run", *rest]:
            options, command = split_options(rest, with_value, stop_at_operand=True)
            for name, value in options:
                is_package = name in ("--with", "--from")
                check_pip_install(context, [value] if is_package else [f"{name}={value}"])
            is_script = bool(command) and command[0].endswith(".py")
            with context.nested():
                run_program(context, ["python", *command] if is_script else command)


def _container(context: Context, arguments: Sequence[str]) -> None:
    _, words = split_options(arguments, ("-H", "--host", "--context"), stop_at_operand=True)
    action, *rest = (words[1:] if words[:1] in (["container"], ["image"]) else words) or [""]
    if action not in ("run", "create", "pull", "exec"):
        return
    options, operands = split_options(rest, _CONTAINER_OPTIONS, stop_at_operand=True)
    for name, value in options:
        context.check(Kind.CONTAINER_OPTION, f"{name}={value}", Failure.STATUS)
    if operands and action != "exec" and HOLE not in operands[0].partition(":")[0]:
        check_image(context, Workload(image=operands[0].replace(HOLE, "x")))
    entrypoint = [value for name, value in options if name == "--entrypoint" and value]
    with context.nested():
        run_program(context, [*entrypoint, *operands[1:]])


_CHECKS: dict[str, Callable[[Context, Sequence[str]], None]] = {
    **dict.fromkeys(("cmake", "make", "gmake", "ninja", "configure"), _check_build),
    **dict.fromkeys(("torchrun", "accelerate", "deepspeed"), _launch),
    **dict.fromkeys(("docker", "podman", "nerdctl"), _container),
    "eval": _eval,
    "su": _su,
    "uv": _uv,
    "uvx": lambda context, arguments: _uv(context, ["run", *arguments]),
    "watch": _watch,
}
