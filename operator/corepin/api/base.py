"""What the models share: names, camelCase fields, cpulists, and errors that name the field."""

from functools import lru_cache
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    PlainSerializer,
    PlainValidator,
    ValidationError,
    WithJsonSchema,
    WrapValidator,
)
from pydantic.alias_generators import to_camel

from corepin.startup import describe_fields
from corepin.topology import CPUSet

GROUP = "corepin.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"

Object = dict[str, Any]  # a Kubernetes object, as JSON
STORED = "stored"  # the validation context of `Model.from_stored`

T = TypeVar("T")
# An enum that only corepin writes. The schema lists today's values, and an unknown value is kept as text.
Open = Annotated[T, WrapValidator(lambda value, check: value if isinstance(value, str) else check(value))]


class Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        frozen=True,
        use_attribute_docstrings=describe_fields.get(),
        defer_build=True,  # each command pays only for the models that it uses
    )

    @classmethod
    def from_stored(cls, data: object) -> Self:
        """Reads what the API server or an agent stored. Unknown fields are ignored as newer ones."""
        return cls.model_validate(data, extra="ignore", context=STORED)

    def dump(self) -> Object:
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)


_parse_common = lru_cache(maxsize=4096)(CPUSet.parse)


def read_cpulist(value: object) -> CPUSet:
    if type(value) is str and len(value) <= 32:  # Nodes repeat the same short lists for their cores.
        return _parse_common(value)
    if isinstance(value, CPUSet):
        return value
    if type(value) not in (str, int):  # YAML reads a lone CPU as a number
        raise ValueError("expected a list of CPUs, as in 0-3,8")
    return CPUSet.parse(str(value))


CPUList = Annotated[
    CPUSet, PlainValidator(read_cpulist), PlainSerializer(str), WithJsonSchema({"type": "string"})
]
NO_CPUS = CPUSet()


def describe(error: ValidationError) -> str:
    """Returns the first fault, as `field: cause`."""
    fault = error.errors(include_url=False)[0]
    field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in fault["loc"])
    cause = "unknown field" if fault["type"] == "extra_forbidden" else fault["msg"]
    if fault["type"] == "string_type" and isinstance(fault["input"], bool | int | float):
        cause = f'it must be text, so put it in quotes: "{str(fault["input"]).lower()}"'
    cause = cause.removeprefix("Value error, ")
    return f"{field.removeprefix('.')}: {cause}" if field else cause


def quote(text: str) -> str:
    """Quotes untrusted text for a message. It is shortened, and control characters are escaped."""
    return repr(text if len(text) <= 80 else f"{text[:80]}...")
