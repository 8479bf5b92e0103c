"""Host arrays that are not NumPy's: the buffer protocol and DLPack. See jobs/devices for more."""

import array
import ctypes
import gc
import mmap
import weakref

import numpy as np
import pytest

import producers
import rdma4py
from producers import LegacyProducer, Producer, address_of, numbers

pytestmark = pytest.mark.filterwarnings("error")

# More bytes than a call copies at once.
COUNT = 200


class Mutable(LegacyProducer):
    """As a tensor of PyTorch from before DLPack 1."""

    def __array__(self):
        return self.array


class Subclass(np.ndarray):
    pass


class Bytes(bytes):
    pass


@pytest.fixture(autouse=True)
def every_deleter_runs():
    yield
    if producers.exported:
        gc.collect()
    assert not producers.exported


def gathered(ctx, src):
    """What a transfer reads from `src`."""
    result = ctx.allgather(src)
    ctx.fence()
    return result[ctx.pid]


def assert_same(found, wanted):
    assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
    assert found.tobytes() == wanted.tobytes()


def mapped(values):
    memory = mmap.mmap(-1, values.nbytes)
    memory.write(values.tobytes())
    return memory


def stepped(values):
    return memoryview(bytearray(values.repeat(3).tobytes())).cast(values.dtype.char)[1::3]


WRITABLE = {
    "bytearray": ("u1", lambda values: bytearray(values.tobytes())),
    "array": ("f8", lambda values: array.array("d", values)),
    "array of long long": ("i8", lambda values: array.array("q", values)),
    "memoryview": ("i4", lambda values: memoryview(values.copy())),
    "mmap": ("u1", mapped),
    "ctypes": ("f4", lambda values: (ctypes.c_float * COUNT)(*values)),
    "subclass": ("f8", lambda values: values.copy().view(Subclass)),
    "dlpack": ("c16", lambda values: Producer(values.copy())),
    "pinned": ("i2", lambda values: Producer(values.copy(), producers.CUDA_HOST)),
    "legacy dlpack": ("u4", lambda values: Mutable(values.copy())),
}


@pytest.mark.parametrize("kind", WRITABLE)
def test_each_kind_is_a_source_a_destination_and_a_region(ctx, left, right, kind):
    dtype, make = WRITABLE[kind]

    def values(pid):
        return (np.arange(COUNT) + pid).astype(dtype)

    region, copy = make(values(9)), make(values(9))
    ctx.register_global(region)
    ctx.put(make(values(ctx.pid)), right, region)
    ctx.fence()
    assert ctx.get(right, region, copy) is copy
    ctx.fence()
    ctx.deregister(region)
    assert_same(gathered(ctx, region), values(left))
    assert_same(gathered(ctx, copy), values(ctx.pid))


def test_a_memoryview_with_gaps_moves_in_place(ctx, left, right):
    values = np.arange(COUNT, dtype="i4")
    u, copy = ctx.zeros(COUNT, "i4"), stepped(0 * values)
    ctx.put(stepped(values + ctx.pid)[::-1], right, u)
    ctx.fence()
    ctx.get(ctx.pid, memoryview(u), copy)
    ctx.fence()
    ctx.free(u)
    assert_same(u, values[::-1] + left)
    assert np.frombuffer(copy.obj, "i4").reshape(-1, 3).tolist() == [[0, n, 0] for n in u]


@pytest.mark.parametrize("kind", [bytes, Bytes])
def test_bytes_are_an_array_that_is_only_read(ctx, right, kind):
    u = ctx.zeros(COUNT, "u1")
    ctx.put(kind(range(COUNT)), right, u)
    with pytest.raises(ValueError, match="dst is read-only"):
        ctx.get(right, u, kind(COUNT))
    ctx.fence()
    ctx.free(u)
    assert u.tolist() == list(range(COUNT))


def test_ctypes_keeps_its_axes_and_fields(ctx):
    class Point(ctypes.Structure):
        _fields_ = (("x", ctypes.c_double), ("n", ctypes.c_int64))

    assert gathered(ctx, (ctypes.c_int * 2 * 2)((1, 2), (3, 4))).tolist() == [[1, 2], [3, 4]]
    assert gathered(ctx, (Point * 2)((0.5, 1), (1.5, 2)))["n"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("make", "change"),
    [
        (bytearray, lambda memory: memory.extend(b"more")),
        (lambda size: array.array("B", bytes(size)), lambda memory: memory.append(0)),
        (lambda size: mmap.mmap(-1, size), lambda memory: memory.close()),
    ],
    ids=["bytearray", "array", "mmap"],
)
@pytest.mark.parametrize("use", ["source", "destination", "region", "released view"])
def test_a_buffer_cannot_move_while_it_is_in_use(ctx, right, make, change, use):
    memory, u = make(COUNT), ctx.zeros(COUNT, "u1")
    if use == "source":
        ctx.put(memory, right, u)
    elif use == "destination":
        ctx.get(right, u, memory)
    elif use == "region":
        ctx.register_global(memory)
    else:
        with memoryview(memory) as view:
            ctx.get(right, u, view)
    with pytest.raises(BufferError):
        change(memory)
    ctx.fence()
    ctx.free(u)
    if use == "region":
        ctx.deregister(memory)
    change(memory)


CUBE = np.arange(60.0).reshape(3, 4, 5)


@pytest.mark.parametrize("kind", [Producer, LegacyProducer])
@pytest.mark.parametrize(
    "view",
    [CUBE, CUBE.T, CUBE[::-1, 1::2, ::-2], CUBE[1, 2, 3, ...], np.broadcast_to(CUBE[0, 0], (2, 5))],
    ids=["whole", "transposed", "reversed", "no axes", "repeated"],
)
def test_dlpack_has_any_strides(ctx, kind, view):
    assert_same(np.asarray(gathered(ctx, kind(view))), view)


def test_dlpack_may_leave_out_strides_and_addresses_and_give_an_offset(ctx):
    assert_same(gathered(ctx, Producer(CUBE, strides=None)), CUBE)
    assert_same(gathered(ctx, Producer(CUBE[:0], data=None)), CUBE[:0])
    assert_same(gathered(ctx, Producer(CUBE[1], data=address_of(CUBE), byte_offset=160)), CUBE[1])


def test_a_negative_stride_that_cupy_has_divided_as_unsigned(ctx):
    view = CUBE[0, 0, ::-1]
    assert_same(gathered(ctx, Producer(view, strides=numbers([(2**64 - 8) // 8]))), view)


def test_dlpack_has_numpys_numbers(ctx):
    for dtype in "?bhilBHILefdFD":
        values = np.arange(3).astype(dtype)
        assert_same(gathered(ctx, Producer(values)), values)


def test_numpys_own_capsules(ctx):
    class Wrapper:
        __dlpack__, __dlpack_device__ = CUBE.T.__dlpack__, CUBE.T.__dlpack_device__

    assert_same(gathered(ctx, Wrapper()), CUBE.T)


@pytest.mark.parametrize(
    ("element", "name"),
    [({"code": 4}, "bfloat16"), ({"code": 17, "bits": 4, "lanes": 4}, "dlpack_17_4_4")],
)
def test_a_type_that_numpy_lacks_moves_but_is_no_number(ctx, left, right, element, name):
    bits = np.zeros(COUNT, "u2")
    region, src = Producer(bits, **element), Producer(np.full(COUNT, ctx.pid + 1, "u2"), **element)
    ctx.register_global(region)
    ctx.put(src, right, region)
    with pytest.raises(TypeError, match=name):
        ctx.accumulate(src, right, region)
    with pytest.raises(TypeError, match=name):
        ctx.put(np.zeros(COUNT, "f2"), right, region)
    ctx.fence()
    ctx.deregister(region)
    assert (bits == left + 1).all()


def test_only_what_is_known_to_be_writable_is_written(ctx):
    class Copying(LegacyProducer):
        def __array__(self):
            return self.array.copy()

    frozen = np.frombuffer(np.ones(3).tobytes())
    for out in [
        Producer(np.ones(3), flags=producers.READ_ONLY),
        Producer(np.ones(3), flags=producers.IS_COPIED),
        LegacyProducer(np.ones(3)),
        Copying(np.ones(3)),
        Mutable(frozen),  # as JAX
    ]:
        with pytest.raises(ValueError, match="out is read-only"):
            ctx.allreduce(np.ones(3), out=out)
        assert_same(gathered(ctx, out), frozen)


@pytest.mark.parametrize("kind", [Producer, LegacyProducer])
@pytest.mark.parametrize("end", ["fence", "discard"])
def test_the_deleter_runs_when_the_transfer_has_ended(ctx, kind, end):
    values = np.ones(COUNT)
    alive = weakref.ref(values)
    ctx.allreduce(kind(values))
    del values
    assert alive() is not None
    getattr(ctx, end)()
    assert alive() is None


def test_the_deleter_runs_while_an_error_is_raised(ctx):
    with pytest.raises(TypeError, match="has dtype"):
        ctx.allreduce(Producer(np.ones(3)), out=np.ones(3, "i4"))
    assert not producers.exported


def test_the_storage_of_a_pytorch_tensor_is_held_and_cannot_be_resized(ctx):
    class Storage:
        is_fixed = False

        def resizable(self):
            return not self.is_fixed

    class Tensor(Producer):
        def untyped_storage(self):
            return self.storage

        def new_empty(self, size):
            return Tensor(np.empty(size))

        def bool(self):
            return self

        def set_(self, storage):
            self.storage = storage
            return self

        def numpy(self):
            self.storage.is_fixed = True

    src = Tensor(np.ones(COUNT)).set_(Storage())
    first = weakref.ref(src.storage)
    ctx.allreduce(src)
    src.set_(Storage())
    assert not first().resizable()
    ctx.fence()
    assert first() is None


def test_the_buffer_comes_first_and_then_dlpack(ctx):
    class Both(Producer):
        @property
        def __cuda_array_interface__(self):
            raise AssertionError

    class All(bytearray, Both):
        array, device, changes = CUBE, producers.CPU, Producer(CUBE).changes

    assert gathered(ctx, All(b"\1\2")).tolist() == [1, 2]
    assert_same(gathered(ctx, Both(CUBE)), CUBE)


def refusing(error):
    class Refusing(Producer):
        def __dlpack__(self, **options):
            raise error

    return Refusing(CUBE)


def giving(capsule):
    class Giving(Producer):
        def __dlpack__(self, **options):
            return capsule

    return Giving(CUBE)


def having(**attributes):
    return type("Odd", (Producer,), attributes)(CUBE)


def with_interface(interface):
    return type("Odd", (), {"__cuda_array_interface__": interface})()


def described(**changes):
    return with_interface({"shape": (2,), "typestr": "<f8", "data": (0, False)} | changes)


def released():
    with memoryview(b"") as view:
        return view


MALFORMED = {
    "no buffer protocol, __dlpack__": object,
    r"np\.asarray": type("Series", (), {"__array__": lambda self: CUBE}),
    "released": released,
    "holds pointers": ctypes.py_object * 2,
    "PEP 3118": ctypes.c_char_p * 2,
    "byte order": ctypes.c_double.__ctype_be__ * 2,
    "use detach": lambda: refusing(BufferError("use detach")),
    "was deleted": lambda: refusing(RuntimeError("was deleted")),
    r"resolve_conj\(\)": lambda: having(is_conj=lambda self: True),
    r"resolve_neg\(\)": lambda: having(is_conj=lambda self: False, is_neg=lambda self: True),
    "__dlpack_device__": type("Odd", (), {"__dlpack__": None}),
    "no unused capsule": lambda: giving(CUBE),
    "DLPack 1 or earlier": lambda: Producer(CUBE, major=2),
    "device type 8": lambda: Producer(CUBE, producers.METAL),
    "its capsule names 2": lambda: Producer(CUBE, device_type=producers.CUDA),
    "no address": lambda: Producer(CUBE, data=None),
    "no shape": lambda: Producer(CUBE, shape=None),
    "-1 axes": lambda: Producer(CUBE, ndim=-1),
    "100 axes": lambda: Producer(CUBE, ndim=100),
    "negative dimensions": lambda: Producer(CUBE, shape=numbers([3, -4, 5])),
    "too big": lambda: Producer(CUBE, shape=numbers([2**40] * 3)),
    "0 bits": lambda: Producer(CUBE, lanes=0),
    "4 bits": lambda: Producer(CUBE, bits=4),
    "no dict": lambda: with_interface(lambda self: {}),
    "typestr and data": lambda: with_interface({"shape": (2,)}),
    "masked": lambda: described(mask=CUBE),
    "unpack": lambda: described(data=4096),
    "integer": lambda: described(data=("0x1000", False)),
    "not understood": lambda: described(typestr="real"),
    "1 extents and 2 strides": lambda: described(strides=(8, 8)),
    "descr has 4 bytes": lambda: described(typestr="|V8", descr=[("x", "<f4")]),
    "3 is not the handle": lambda: described(stream=3),
}


@pytest.mark.parametrize("cause", MALFORMED)
def test_what_is_no_usable_array_says_why(ctx, cause):
    with pytest.raises(TypeError, match=f"^src.*{cause}") as caught:
        ctx.allgather(MALFORMED[cause]())
    assert isinstance(caught.value, rdma4py.Error)


def test_a_capsule_is_taken_only_once(ctx):
    twice = giving(producers.export(CUBE, CUBE, address_of(CUBE)))
    assert_same(gathered(ctx, twice), CUBE)
    with pytest.raises(TypeError, match="no unused capsule"):
        ctx.allgather(twice)


def test_host_memory_that_claims_to_be_a_devices(ctx):
    for src in Producer(CUBE, producers.CUDA), described(data=(address_of(CUBE), False)):
        with pytest.raises(rdma4py.Error, match="no CUDA or HIP driver knows") as caught:
            ctx.allgather(src)
        assert caught.value.status == rdma4py.Status.DEVICE


def test_what_is_no_stream(ctx):
    later = type("Later", (), {"__cuda_stream__": lambda self: (1, 0)})()
    for stream in "default", 1.0, CUBE:
        with pytest.raises(TypeError, match="which is no stream"):
            ctx.set_stream(stream)
    for stream in -1, 3, True, 2**64, later:
        with pytest.raises(ValueError, match=r"not the handle|version 1"):
            ctx.set_stream(stream)
