"""Messages, whose amount the receiver does not know."""

from rdma4py import Message, Status
from samples import DTYPES, check_same, refused, sample


def test_the_inbox_is_in_order_of_pid_and_call(ctx):
    for pid in range(ctx.nprocs):
        ctx.send(sample(ctx.pid, 20_000), pid, tag=5)
        ctx.send([], pid)
        ctx.send(ctx.pid + 0.5, pid, -1)
    assert ctx.inbox() == []
    ctx.fence()
    messages = ctx.inbox(float)
    assert [(m.pid, m.tag) for m in messages] == [
        (pid, tag) for pid in range(ctx.nprocs) for tag in (5, -1)
    ]
    assert len(ctx.inbox()) == len(messages)
    ctx.fence()
    assert ctx.inbox() == []
    for pid, tag, data in messages:
        check_same(data, sample(pid, 20_000) if tag == 5 else [pid + 0.5])


def test_every_dtype_arrives_in_c_order_as_it_was_at_the_call(ctx, left, right):
    for tag, dtype in enumerate(DTYPES):
        source = sample(ctx.pid, (3, 20), dtype)
        ctx.send(source.T, right, tag)
        ctx.send(source, right, tag)
        source[...] = source[0, 0]
    ctx.fence()
    for tag, dtype in enumerate(DTYPES):
        transposed, plain = ctx.inbox((dtype, (3,)), tag)[0], ctx.inbox(dtype, tag=tag)[1]
        check_same(transposed.data, sample(left, (3, 20), dtype).T, dtype)
        check_same(plain.data, sample(left, (3, 20), dtype).ravel(), dtype)


def test_text_travels_as_bytes(ctx, left, right):
    with refused(r"src is a str; send src.encode\(\)"):
        ctx.send("grüß", right)
    with refused("there is no pid", Status.PID):
        ctx.send(b"a", -1)
    with refused("tag is 2147483648, which is out of range"):
        ctx.send(b"a", right, 2**31)
    ctx.send("grüß".encode(), right)
    ctx.fence()
    with refused(f"pid {left}'s message with tag 0 has 6 bytes, which is no multiple"):
        ctx.inbox("f4")
    (message,) = ctx.inbox()
    assert isinstance(message, Message)
    assert bytes(message.data).decode() == "grüß"
