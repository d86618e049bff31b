"""Times viewsmith and its alternatives, and writes the tables as Markdown. Run it on an idle machine."""

import argparse
import pkgutil
import platform
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil
import torch

from benchmarks.context import BenchmarkContext
from viewsmith.configuration.dataset import DatasetConfig
from viewsmith.data.prepare import prepare_dataset

DEFAULT_SECTIONS = {
    "trials": "benchmarks.trials:compare_trials",
    "generation": "benchmarks.trials:time_generation",
    "augmentation": "benchmarks.augmentation:compare_augmentation",
    "transforms": "benchmarks.augmentation:compare_transforms",
    "probes": "benchmarks.stages:compare_probes",
    "landscape": "benchmarks.stages:compare_landscapes",
    "preparation": "benchmarks.preparation:compare_preparation",
    "commands": "benchmarks.workflow:time_commands",
    "search": "benchmarks.workflow:time_search",
    "memory": "benchmarks.memory:measure_memory",
}
# These take too long to run by default.
OPTIONAL_SECTIONS = {"whole-search": "benchmarks.workflow:time_whole_search"}
SECTIONS = DEFAULT_SECTIONS | OPTIONAL_SECTIONS


def _generate_report(bench: BenchmarkContext, section_names: list[str], image_source: str) -> Iterator[str]:
    cpu = torch.cpu.get_capabilities().get("cpu_name", platform.machine())
    gpu = f"{torch.cuda.get_device_name()} and " if bench.device == "cuda" else ""
    yield f"{gpu}{bench.core_count} cores of {cpu}, PyTorch {torch.__version__}, images from {image_source}\n"
    for name in section_names:
        start_time = time.perf_counter()
        yield f"## {name}\n"
        yield from pkgutil.resolve_name(SECTIONS[name])(bench)
        yield f"This took {time.perf_counter() - start_time:.0f} s.\n"


def main() -> None:
    """Runs the sections that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    section_help = f"by default {', '.join(DEFAULT_SECTIONS)}; also {', '.join(OPTIONAL_SECTIONS)}"
    parser.add_argument("sections", nargs="*", help=section_help)
    parser.add_argument("--images", help="a directory of class directories; by default the embedded sample")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--output", type=Path, default=Path("results/benchmarks.md"))
    options = parser.parse_args()
    if unknown_names := set(options.sections) - set(SECTIONS):
        parser.error(f"unknown section {unknown_names.pop()!r}; choose from {', '.join(SECTIONS)}")

    core_count = len(psutil.Process().cpu_affinity()) if psutil.LINUX else psutil.cpu_count()
    options.output.parent.mkdir(parents=True, exist_ok=True)
    # The system's temporary directory may be backed by memory, so the output's directory is used.
    with tempfile.TemporaryDirectory(dir=options.output.parent) as scratch, options.output.open("w") as file:
        scratch_directory = Path(scratch).absolute()
        source_path = scratch_directory / "source.h5"
        prepare_dataset(DatasetConfig(name="sample", path=options.images), "unused", source_path, core_count)
        bench = BenchmarkContext(source_path, scratch_directory, options.device, core_count)
        section_names = options.sections or list(DEFAULT_SECTIONS)
        for line in _generate_report(bench, section_names, options.images or "the embedded sample"):
            print(line, flush=True)
            print(line, file=file, flush=True)


if __name__ == "__main__":
    main()
