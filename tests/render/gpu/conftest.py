import pytest

from support.devices import IS_INTERPRETED


@pytest.fixture(autouse=True)
def quick_interpreter(monkeypatch):
    """The interpreter patches the whole language again at each call within a kernel, which is most of its time."""
    if IS_INTERPRETED:
        from triton.runtime.interpreter import InterpretedFunction

        usual = InterpretedFunction.__call__

        def call(self, *args, **kwargs):
            is_ours = self.fn.__module__.startswith("feedline")
            return self.rewrite()(*args, **kwargs) if is_ours else usual(self, *args, **kwargs)

        monkeypatch.setattr(InterpretedFunction, "__call__", call)
