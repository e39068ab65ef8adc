"""Write a small simulated dump of path lines, for the demo and the tests. Accuracy on it means nothing."""

import argparse
from pathlib import Path

import numpy as np

FIRST_POST = 1_464_739_200  # 2016-06-01 08:00 in Beijing
DAY = 86_400


def simulate(cascades: int, seed: int = 0, cut: int = DAY) -> list[str]:
    """Return lines whose reposts come faster or slower and favour users who were reposted before.

    Events from `cut` seconds after the post are left out, as in a capture made then.
    """
    rng = np.random.default_rng(seed)
    lines = []
    for number in range(cascades):
        size = int(min(8 + rng.lognormal(3.4, 1.0), 2000))
        times = np.sort(rng.lognormal(rng.normal(6.6 + 0.3 * np.log(size), 0.5), 1.4, size)).astype(int) + 1
        users = 1 + (50_000 * rng.random(size + 1) ** 2).astype(int)
        paths, reposted, events = [str(users[0])], [0], [f"{users[0]}:0"]
        for user, time, draw in zip(users[1:], times[times < cut], rng.random(size), strict=False):
            parent = reposted[int(draw * len(reposted))]
            reposted += [0, 0, parent, len(paths)]
            paths.append(f"{paths[parent]}/{user}")
            events.append(f"{paths[-1]}:{time}")
        posted = FIRST_POST + DAY * rng.integers(7) + rng.integers(11 * 3600)
        lines.append(f"{seed * 10**6 + number + 1}\t{users[0]}\t{posted}\t{len(events)}\t{' '.join(events)}\n")
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--cascades", type=int, default=3000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cut", type=int, default=DAY, help="leave out events from this many seconds on")
    args = parser.parse_args()
    args.out.parent.mkdir(parents=True, exist_ok=True)
    args.out.write_text("".join(simulate(args.cascades, args.seed, args.cut)))


if __name__ == "__main__":
    main()
