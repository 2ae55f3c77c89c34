import asyncio
import fcntl
import threading

import psutil
import pytest
from support.model import fail

from subagent_cli import (
    AsyncSession,
    InputError,
    Text,
    Turn,
    WaitTimeoutError,
)


def test_waits_are_cancelled_at_once_share_a_few_threads_and_never_block_the_loop(world, model):
    reply = model.hold("slow", "the answer")
    model.script("bad", fail())

    async def main():
        async with AsyncSession("async", cwd=world.project, env=world.env) as session:
            run = await session.spawn("slow")
            async for event in run.events():
                if isinstance(event, Text):
                    break
            with pytest.raises(WaitTimeoutError):
                await run.wait(0.01)
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(run.wait(), 0.05)
            assert (await run.status()).state == "busy"

            changes = session.watch([run.handle])
            with pytest.raises(TimeoutError):
                while await asyncio.wait_for(anext(changes), 0.05):
                    pass
            with pytest.raises(InputError, match="was cancelled"):
                await anext(changes)

            threads, files, listening = threading.active_count(), psutil.Process().num_fds(), set()
            waits = [asyncio.create_task(run.wait(progress=lambda _, n=n: listening.add(n))) for n in range(200)]
            while len(listening) < 200:
                await asyncio.sleep(0.01)
            assert threading.active_count() <= threads + 4
            for wait in waits[100:]:
                wait.cancel()
            reply.release()
            assert {turn.text for turn in await asyncio.gather(*waits[:100])} == {"the answer"}
            assert psutil.Process().num_fds() <= files + 5

            with (world.folder(run.handle) / "journal.jsonl").open() as journal:
                fcntl.flock(journal, fcntl.LOCK_EX)  # Only a loop that still runs can let this go.
                sending = asyncio.create_task(run.send("more"))
                await asyncio.sleep(0.1)
                assert not sending.done()
            assert (await (await sending).wait()).text == "re: more"

            async with session.watch() as changes:
                assert (await anext(changes)).handle == run.handle
                bad = await session.spawn("bad", after=run)
                async for change in changes:
                    if isinstance(change, Turn) and change.handle == bad.handle:
                        break
            assert [turn.ok async for turn in session.as_completed([bad, run], in_order=True)] == [False, True]
            assert ([turn.turn for turn in await session.wait([bad, run])], await session.runs()) == (
                [1, 2],
                [run, bad],
            )
            cancelled = asyncio.create_task(session.spawn("never waited for"))
            await asyncio.sleep(0)
            cancelled.cancel()

    asyncio.run(main())
    assert [run["state"] for run in world.runs()] == ["stopped"] * 3
