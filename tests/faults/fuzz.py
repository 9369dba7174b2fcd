"""Lets coverage guide a search of one parser: ``python -m tests.faults.fuzz journal``.

Needs ``pip install atheris``. Further arguments go to libFuzzer, as in ``-max_total_time=60``.
"""

import sys

import atheris

with atheris.instrument_imports(include=["jupyter_junglegrid"]):
    from tests.faults.samples import SAMPLES
    from tests.faults.scratch import scratch_folder


def main():
    checks = {check.__name__.removeprefix("check_"): check for check in SAMPLES}
    if len(sys.argv) < 2 or sys.argv[1] not in checks:
        sys.exit(f"Name a parser: {', '.join(checks)}.")
    check = checks[sys.argv[1]]
    takes_bytes = bytes in check.__annotations__.values()
    samples, words = ([text.encode(errors="replace") for text in each] for each in SAMPLES[check])
    with scratch_folder() as folder:
        corpus, dictionary = folder / "corpus", folder / "words"
        corpus.mkdir()
        for number, sample in enumerate(samples):
            (corpus / str(number)).write_bytes(sample)
        spelled = ("".join(f"\\x{byte:02x}" for byte in word[:60]) for word in words)
        dictionary.write_text("".join(f'"{word}"\n' for word in spelled))
        atheris.Setup(
            [sys.argv[0], str(corpus), f"-dict={dictionary}", "-timeout=20", *sys.argv[2:]],
            lambda data: check(data if takes_bytes else data.decode(errors="replace")),
        )
        atheris.Fuzz()


if __name__ == "__main__":
    main()
