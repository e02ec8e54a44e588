"""What every benchmark is given: its data, its encoders, and a file for its records."""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path

import offline
import torch
from tasks import READERS, Task

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


@dataclass(frozen=True)
class Bench:
    """The options that all the scripts share."""

    data_dir: Path | None
    work_dir: Path
    device: str
    split: str
    tiny: bool

    def task(self, name: str) -> Task:
        if self.tiny:
            return offline.tiny_task(name)
        if self.data_dir is None:
            raise SystemExit("Pass --data-dir. docs/results.md says what it holds.")
        return READERS[name](self.data_dir)

    def encoder(self, name: str = MINILM) -> str:
        """Return the name, or the folder of the random encoder that stands for it."""
        shape = "tiny-config" if self.tiny else name
        if shape not in offline.SHAPES:
            return name
        folder = self.work_dir / shape
        if not folder.exists():
            offline.save_encoder(shape, folder)
        return str(folder)

    def settings(self, seed: int) -> dict:
        """Return the parameters of a classifier that say where and how it runs."""
        return {
            "encoder": self.encoder(),
            "device": self.device,
            "memory": self.work_dir / "vectors",
            "verbose": 0,
            "random_state": seed,
        }

    @property
    def records_file(self) -> Path:
        return self.work_dir / f"{self.split}.jsonl"

    def has_record(self, experiment: str, seed: int) -> bool:
        if not self.records_file.exists():
            return False
        records = map(json.loads, self.records_file.read_text().splitlines())
        return any((r["experiment"], r["seed"]) == (experiment, seed) for r in records)

    def record(self, experiment: str, seed: int, figures: dict[str, float]) -> None:
        """Print one result, and append it to the records."""
        hardware = torch.cpu.get_capabilities()["cpu_name"]
        if self.device.startswith("cuda"):
            hardware = torch.cuda.get_device_name(self.device)
        record = {"experiment": experiment, "seed": seed, "hardware": hardware}
        record["threads"] = torch.get_num_threads()
        record |= {name: round(float(value), 4) for name, value in figures.items()}
        print(json.dumps(record), flush=True)
        with self.records_file.open("a") as file:
            print(json.dumps(record), file=file)


def make_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data-dir", type=Path, help="see docs/results.md")
    parser.add_argument(
        "--work-dir",
        type=Path,
        default=Path("benchmark-runs"),
        help="keeps the records, and the models and vectors that scripts share",
    )
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--split", choices=["validation", "test"], default="test")
    parser.add_argument(
        "--tiny", action="store_true", help="only try the script, on made-up data"
    )
    return parser


def parse(parser: argparse.ArgumentParser) -> tuple[Bench, argparse.Namespace]:
    args = parser.parse_args()
    args.work_dir.mkdir(parents=True, exist_ok=True)
    bench = Bench(args.data_dir, args.work_dir, args.device, args.split, args.tiny)
    return bench, args
