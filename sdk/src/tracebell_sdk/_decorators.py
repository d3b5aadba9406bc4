"""The decorators, for each of Python's four sorts of function."""

import functools
import inspect
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextlib import suppress
from typing import Any, TypeVar, overload

from tracebell_sdk._spans import Kind, Span, captures_content
from tracebell_sdk._state import position

_Function = TypeVar("_Function", bound=Callable[..., Any])
_AnyFunction = Callable[..., Any]


class _Decorator:
    """Use it bare, or with a name for the span. `capture_content=False` keeps one function's values out."""

    def __init__(self, kind: Kind) -> None:
        self._kind = kind

    @overload
    def __call__(self, function: _Function, /, *, name: str | None = ..., capture_content: bool = ...) -> _Function: ...
    @overload
    def __call__(
        self, function: str | None = ..., /, *, name: str | None = ..., capture_content: bool = ...
    ) -> Callable[[_Function], _Function]: ...
    def __call__(self, function: Any = None, /, *, name: str | None = None, capture_content: bool = True) -> Any:
        if function is None or isinstance(function, str):
            return functools.partial(self, name=function or name, capture_content=capture_content)
        if isinstance(function, staticmethod | classmethod):
            return type(function)(self(function.__func__, name=name, capture_content=capture_content))
        traced = _Traced(function, self._kind, name, capture_content)
        if inspect.isasyncgenfunction(function):
            wrapper = _async_generator(traced)
        elif inspect.isgeneratorfunction(function):
            wrapper = _generator(traced)
        elif inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__):
            wrapper = _coroutine(traced)
        else:
            wrapper = _plain(traced)
        return functools.wraps(function)(wrapper)


agent = _Decorator("agent")
task = _Decorator("task")
tool = _Decorator("tool")
retrieval = _Decorator("retrieval")


class _Traced:
    def __init__(self, function: _AnyFunction, kind: Kind, name: str | None, capture_content: bool) -> None:
        self.function, self._kind, self._capture_content = function, kind, capture_content
        self._name = name or str(getattr(function, "__name__", type(function).__name__))
        self._signature = None
        with suppress(TypeError, ValueError):  # some built-in functions have none
            self._signature = inspect.signature(function)

    def span(self) -> Span:
        return Span(self._name, self._kind, {})

    def call(self, span: Span, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._capture_content and self._signature and captures_content():
            with suppress(TypeError):  # the call itself will say what is wrong
                given = self._signature.bind(*args, **kwargs).arguments
                span.set_input({name: value for name, value in given.items() if name not in ("self", "cls")})
        return self.function(*args, **kwargs)

    def returned(self, span: Span, result: object) -> object:
        if self._capture_content:
            span.set_output(result)
        return result


class _GeneratorPosition:
    """A generator's own place in the trace. It holds only while the generator runs, never between its yields."""

    def __init__(self) -> None:
        self._own = position.get()

    def __enter__(self) -> None:
        self._callers = position.get()
        position.set(self._own)

    def __exit__(self, *_: object) -> None:
        self._own = position.get()
        position.set(self._callers)


def _plain(traced: _Traced) -> _AnyFunction:
    def wrapper(*args: Any, **kwargs: Any) -> object:
        with traced.span() as span:
            return traced.returned(span, traced.call(span, args, kwargs))

    return wrapper


def _coroutine(traced: _Traced) -> _AnyFunction:
    async def wrapper(*args: Any, **kwargs: Any) -> object:
        with traced.span() as span:
            return traced.returned(span, await traced.call(span, args, kwargs))

    return wrapper


def _generator(traced: _Traced) -> _AnyFunction:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        callers = position.get()
        with traced.span() as span:
            inside = _GeneratorPosition()
            position.set(callers)
            generator = traced.call(span, args, kwargs)
            resume, given = generator.send, None
            while True:
                try:
                    with inside:
                        item = resume(given)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, given = generator.send, (yield item)
                except BaseException as thrown:  # GeneratorExit too, which is how close() arrives
                    resume, given = generator.throw, thrown

    return wrapper


def _async_generator(traced: _Traced) -> _AnyFunction:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        callers = position.get()
        with traced.span() as span:
            inside = _GeneratorPosition()
            position.set(callers)
            generator = traced.call(span, args, kwargs)
            step = _first_step(generator)
            while True:
                try:
                    with inside:
                        item = await step
                except StopAsyncIteration:
                    return
                try:
                    step = generator.asend((yield item))
                except BaseException as thrown:
                    step = generator.athrow(thrown)

    return wrapper


def _first_step(generator: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    """Unseen by the event loop, which would otherwise close the generator while its wrapper is closing it too."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)
