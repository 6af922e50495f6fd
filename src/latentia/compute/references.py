"""Passing a large NamedTuple between kernels by its address.

Numba passes a tuple as one argument for every word of every array in it. For a state of twenty
arrays, most of the compiled code then only copies arguments.
"""

from typing import Any, TypeVar

from numba import extending, typeof
from numba.core import cgutils, imputils, types
from numba.core.datamodel import models
from numba.core.typing import templates

T = TypeVar("T", bound=type)


class Reference(types.Type):
    """The address of a NamedTuple that Python has passed, which lasts until the kernel returns."""

    def __init__(self, record: Any) -> None:
        self.record, self.instance_class = record, record.instance_class
        super().__init__(f"&{record}")

    @property
    def key(self) -> Any:
        return self.record


def by_reference(cls: T) -> T:
    """Kernels can read such a tuple's fields and pass it on, but not unpack or return it."""

    @extending.typeof_impl.register(cls)
    def _(value: Any, _: Any) -> Reference:
        return Reference(types.NamedTuple([*map(typeof, value)], cls))

    return cls


@extending.register_model(Reference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, reference: Reference) -> None:
        record = manager[reference.record].get_value_type()
        super().__init__(manager, reference, record.as_pointer())

    def from_argument(self, builder: Any, address: Any) -> Any:
        """No store changes the tuple itself, so a loop need not load its fields again."""
        address.add_attribute("noalias")
        address.attributes.dereferenceable = _least_bytes(address.type.pointee)
        return address


def _least_bytes(llvm_type: Any) -> int:
    if hasattr(llvm_type, "elements"):
        return sum(map(_least_bytes, llvm_type.elements))
    return max(getattr(llvm_type, "width", 64) // 8, 1)


@extending.unbox(Reference)
def _unbox(reference: Reference, value: Any, c: Any) -> Any:
    native = c.unbox(reference.record, value)
    address = cgutils.alloca_once_value(c.builder, native.value)

    def release() -> None:
        if c.context.enable_nrt:
            c.context.nrt.decref(c.builder, reference.record, native.value)
        if native.cleanup is not None:
            native.cleanup()

    return extending.NativeValue(address, native.is_error, release)


@templates.infer_getattr
class _Fields(templates.AttributeTemplate):
    key = Reference

    def generic_resolve(self, reference: Reference, name: str) -> Any:
        return dict(zip(reference.record.fields, reference.record.types, strict=True)).get(name)


@extending.lower_getattr_generic(Reference)
def _field(context: Any, builder: Any, reference: Reference, address: Any, name: str) -> Any:
    index = reference.record.fields.index(name)
    value = builder.load(cgutils.gep_inbounds(builder, address, 0, index))
    return imputils.impl_ret_borrowed(context, builder, reference.record.types[index], value)
