"""CPU sets as hexadecimal masks, which the kernel writes in groups of eight digits."""

from corepin.topology import CPUSet


def parse_mask(text: str) -> CPUSet:
    try:
        return CPUSet(int(text.replace(",", ""), 16))
    except ValueError:
        return CPUSet()


def format_mask(cpus: CPUSet, like: str) -> str:
    """Writes as many digits as `like` has, so that the text is what the kernel reads back."""
    digits = f"{cpus.mask:0{len(like.replace(',', ''))}x}"
    return ",".join(digits[max(end - 8, 0) : end] for end in reversed(range(len(digits), 0, -8)))
