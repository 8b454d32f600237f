"""The hottest URLs of the last minute, while five minutes of traffic are replayed.

For live traffic, drop clock=None and at=: the window then follows the system clock.
"""

import numpy as np

from countmin import WindowedSketch

START = 1_800_000_000


def traffic(second, random):
    """2,000 requests. In the third minute, one story takes a fifth of them."""
    urls = np.char.add("/page/", random.zipf(1.1, 2000).astype(str))
    if 120 <= second < 180:
        urls[:400] = "/news/comet"
    return urls


def main():
    window, random = (
        WindowedSketch(window=60, buckets=12, top=3, clock=None),
        np.random.default_rng(0),
    )
    for second in range(300):
        window.update(traffic(second, random), at=START + second)
        if second % 60 == 59:
            rates = (
                f"{hot.key} {hot.estimate / window.span:.0f}/s{'' if hot.certain else '?'}"
                for hot in window.ranking()
            )
            print(f"minute {second // 60 + 1}:", ", ".join(rates))


if __name__ == "__main__":
    main()
