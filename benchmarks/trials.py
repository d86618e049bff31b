"""Times a trial's phases in viewsmith and in the plain loop, and extrapolates them to whole trials."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import replace
from itertools import product
from statistics import fmean, geometric_mean

from benchmarks.context import BenchmarkContext
from benchmarks.harness import Row, create_process_pool, format_table, measure_seconds
from benchmarks.implementations import (
    Phase,
    Timing,
    Workload,
    count_flops_per_image,
    measure_peak_flop_rate,
    time_plain_loop,
    time_viewsmith,
)
from benchmarks.plain_loop import THESIS_MODELS, PlainLoop
from viewsmith.configuration.cells import SearchRun
from viewsmith.configuration.config import TrialSettings
from viewsmith.configuration.search import SearchConfig
from viewsmith.execution.devices import choose_compute
from viewsmith.experiments.context import open_stage_context
from viewsmith.experiments.policy_search.stages.search import run_search

THESIS_CASES = [Phase("pretrain", "thesis", 32, *case) for case in product(THESIS_MODELS, (32, 256))]
TINY_CASES = [Phase("pretrain", "tiny", 32, method, 128) for method in THESIS_MODELS]
LARGE_ORIGINALS_CASE = Phase("pretrain", "tiny", 32, batch_size=128, original_size=160)
SMALL_RESNET_CASE = Phase("pretrain", "resnet18", 32, batch_size=128)
OTHER_CASES = [
    LARGE_ORIGINALS_CASE,
    Phase("pretrain", "tiny", 96, batch_size=64),
    Phase("pretrain", "tiny", 224, batch_size=32),
    SMALL_RESNET_CASE,
    Phase("pretrain", "resnet18", 96, batch_size=32),
    Phase("pretrain", "resnet18", 224, batch_size=8),
]
# GPU time is expensive, so it gets fewer cases.
CASE_GROUPS = {
    "cpu": [THESIS_CASES, TINY_CASES, OTHER_CASES],
    "cuda": [THESIS_CASES, [LARGE_ORIGINALS_CASE, SMALL_RESNET_CASE]],
}
EXTRA_CPU_PHASES = [Phase("finetune", "tiny", 32), Phase("finetune", "resnet18", 96)]
# A whole trial has 45,000 training images, 10 epochs of each training, and 5,000 images to score.
IMAGES_PER_TRIAL = {"pretrain": 450_000, "finetune": 450_000, "probe": 50_000}
# Counts at 32 px; larger images get fewer. They are whole chunks, since viewsmith augments a chunk at a time.
TIMED_CPU_IMAGE_COUNTS = {"thesis": 256, "resnet18": 256, "tiny": 2048}
TIMED_GPU_IMAGE_COUNT = 4096

PLAIN_LOOP = "plain loop"
TUNED_LOOP = "tuned loop"  # The plain loop with channels-last, and with bfloat16 where viewsmith uses it.
ONE_TRIAL = "one trial"
IN_SEARCH = "in a search"
ONE_TRIAL_FLOAT32 = "one trial in float32"


def compare_trials(bench: BenchmarkContext) -> Iterator[str]:
    """Measures every implementation's throughput by phase, and its speed-up on whole trials.

    Args:
        bench: The images and the hardware.
    """
    precision = choose_compute(TrialSettings(device=bench.device)).precision
    is_cpu, case_groups = bench.device == "cpu", CASE_GROUPS[bench.device]
    phases = [phase for cases in case_groups for case in cases for phase in _list_phases(case)]
    if is_cpu:
        phases += EXTRA_CPU_PHASES
    with (
        create_process_pool() as baseline_pool,
        create_process_pool(bench.core_count if is_cpu else 1) as viewsmith_pool,
    ):
        timer = _PhaseTimer(bench, precision, baseline_pool, viewsmith_pool)
        flop_rate = baseline_pool.submit(
            measure_peak_flop_rate, bench.device, precision, bench.core_count
        ).result()
        yield f"Matrix products in {precision} reach {flop_rate / 1e9:,.0f} GFLOP/s. In images per second:\n"
        yield from format_table(
            f"phase | backbone | px | batch | workers | {' | '.join(timer.implementations)}"
            " | setup (s): plain loop | viewsmith | fraction of the matrix product rate",
            (timer.time_phase(phase, flop_rate) for phase in dict.fromkeys(phases)),
        )

    def extrapolate_seconds(case: Phase, implementation: str) -> float:
        return sum(
            IMAGES_PER_TRIAL[phase.kind] * timer.timings[phase][implementation].seconds_per_image
            for phase in _list_phases(case)
        )

    def compute_speedups(case: Phase) -> list[float]:
        plain_seconds = extrapolate_seconds(case, PLAIN_LOOP)
        return [plain_seconds / extrapolate_seconds(case, name) for name in timer.implementations[1:]]

    def generate_rows() -> Iterator[Row]:
        for cases in case_groups:
            for case in cases:
                labels = case.method, case.backbone, _format_size(case), case.batch_size
                seconds = extrapolate_seconds(case, PLAIN_LOOP), extrapolate_seconds(case, IN_SEARCH)
                yield [*labels, *seconds, *compute_speedups(case)]
            if cases in (THESIS_CASES, TINY_CASES):
                means = map(geometric_mean, zip(*map(compute_speedups, cases), strict=True))
                yield ["geometric mean", cases[0].backbone, *[""] * 4, *means]

    yield "Extrapolated to whole trials, with each implementation's speed-up over the plain loop:\n"
    header = "method | backbone | px | batch | plain loop (s) | in a search (s)"
    yield from format_table(" | ".join([header, *timer.implementations[1:]]), generate_rows())


def _list_phases(pretraining: Phase) -> tuple[Phase, Phase]:
    """Returns a pretraining phase and the scoring phase that follows it."""
    backbone = pretraining.backbone
    return pretraining, Phase(
        "finetune" if backbone == "thesis" else "probe", backbone, pretraining.image_size
    )


def _format_size(phase: Phase) -> str:
    return f"{phase.image_size} from {phase.original_size}" if phase.original_size else str(phase.image_size)


class _PhaseTimer:
    """Times all implementations of a phase in sequence. The baselines run in a process of their own."""

    def __init__(
        self, bench: BenchmarkContext, precision: str, baseline_pool: Executor, viewsmith_pool: Executor
    ) -> None:
        self._bench, self._precision = bench, precision
        self._baseline_pool, self._viewsmith_pool = baseline_pool, viewsmith_pool
        self._fastest_loops: dict[object, tuple[PlainLoop, int]] = {}
        self.timings: dict[Phase, dict[str, Timing]] = {}
        self.implementations = [PLAIN_LOOP, TUNED_LOOP, ONE_TRIAL, IN_SEARCH]
        if (bench.device, precision) == ("cpu", "bfloat16"):
            self.implementations.append(ONE_TRIAL_FLOAT32)

    def time_phase(self, phase: Phase, peak_flop_rate: float) -> Row:
        workload, is_probe = self._build_workload(phase), phase.kind == "probe"
        loop, thread_count = self._select_fastest_loop(workload)
        timings = self.timings[phase] = {
            name: self._time_implementation(name, workload, loop, thread_count)
            for name in self.implementations
        }
        flop_count = self._baseline_pool.submit(count_flops_per_image, phase).result()
        return [
            {"pretrain": phase.method, "finetune": "fine-tuning", "probe": "linear probe"}[phase.kind],
            *(phase.backbone, _format_size(phase), "" if is_probe else phase.batch_size, loop.worker_count),
            *(1 / timing.seconds_per_image for timing in timings.values()),
            *("" if is_probe else f"{timings[name].setup_seconds:.1f}" for name in (PLAIN_LOOP, ONE_TRIAL)),
            f"{flop_count / timings[IN_SEARCH].seconds_per_image / peak_flop_rate:.0%}",
        ]

    def _time_implementation(
        self, name: str, workload: Workload, loop: PlainLoop, thread_count: int
    ) -> Timing:
        if name == TUNED_LOOP:
            loop = replace(loop, channels_last=True, bfloat16=self._precision == "bfloat16")
        if name in (PLAIN_LOOP, TUNED_LOOP):
            return self._baseline_pool.submit(time_plain_loop, workload, loop, thread_count).result()
        is_cpu, is_search = self._bench.device == "cpu", name == IN_SEARCH
        settings = {
            "device": self._bench.device,
            "precision": "float32" if name == ONE_TRIAL_FLOAT32 else self._precision,
            "threads_per_trial": self._bench.core_count if is_cpu and not is_search else 1,
        }
        process_count = self._bench.core_count if is_cpu and is_search else 1
        futures = [
            self._viewsmith_pool.submit(time_viewsmith, workload, settings, is_search)
            for _ in range(process_count)
        ]
        seconds_per_image, setup_seconds = map(
            fmean, zip(*(future.result() for future in futures), strict=True)
        )
        return Timing(seconds_per_image / process_count, setup_seconds)

    def _build_workload(self, phase: Phase) -> Workload:
        is_cpu = self._bench.device == "cpu"
        base_count = TIMED_CPU_IMAGE_COUNTS[phase.backbone] if is_cpu else TIMED_GPU_IMAGE_COUNT
        image_count = max(phase.batch_size, base_count * 32**2 // phase.image_size**2)
        step_count = image_count // phase.batch_size
        data_path = self._bench.prepare_dataset(
            max(2 * image_count, 16),
            max(image_count // 4, 2),
            phase.image_size,
            original_size=phase.original_size,
        )
        if is_cpu:
            factor = self._bench.workload_factor
            return Workload(phase, data_path, factor, factor * step_count)
        # The warm-up must consume the batches that the DataLoader's workers prefetch during the setup.
        return Workload(phase, data_path, 40, max(48, step_count))

    def _select_fastest_loop(self, workload: Workload) -> tuple[PlainLoop, int]:
        """Tunes the baseline's worker and thread counts, once per kind of phase, backbone and image size."""
        core_count, half_count = self._bench.core_count, self._bench.core_count // 2
        if self._bench.device == "cuda":
            return PlainLoop("cuda", worker_count=core_count), core_count
        phase = workload.phase
        key = phase.kind, phase.backbone, phase.image_size, phase.original_size
        if key not in self._fastest_loops:
            max_step_count = (2 if phase.backbone == "thesis" else 8) * workload.warmup_step_count
            short_workload = workload._replace(
                timed_step_count=min(workload.timed_step_count, max_step_count)
            )
            candidates = [
                (PlainLoop(worker_count=count), core_count) for count in (0, half_count, core_count)
            ]
            candidates.append((PlainLoop(worker_count=half_count), max(half_count, 1)))
            self._fastest_loops[key] = min(
                dict.fromkeys(candidates),
                key=lambda candidate: self._baseline_pool.submit(
                    time_plain_loop, short_workload, *candidate
                ).result(),
            )
        return self._fastest_loops[key]


def time_generation(bench: BenchmarkContext) -> Iterable[str]:
    """Times one generation of whole trials: at the thesis's size on a GPU, and small ones on a CPU.

    Args:
        bench: The images and the hardware.
    """
    if bench.device == "cuda":
        backbone, train_count, held_out_count, epochs, population = "thesis", 45_000, 5_000, 10, 6
    else:
        backbone, train_count, held_out_count, epochs, population = "tiny", 2048, 512, 1, 2 * bench.core_count
    settings = Phase("pretrain", backbone, 32).settings
    settings["pretrain"]["epochs"] = epochs
    settings |= {"device": bench.device, "fitness": {"metric": "finetune"}, "finetune": {"epochs": epochs}}
    run, search_config = (
        SearchRun("bench", ("nnclr",), 256, "ga", 0),
        SearchConfig(population=population, generations=1),
    )
    data_path = bench.prepare_dataset(train_count, held_out_count, study_name="generation")
    with open_stage_context(settings, data_path, bench.core_count) as context:
        seconds = measure_seconds(lambda: run_search(context, run, search_config))
    row = backbone, train_count, f"{epochs} + {epochs}", population, seconds / population
    return format_table("backbone | training images | epochs | trials | seconds per trial, with setup", [row])
