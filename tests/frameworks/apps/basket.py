"""State that lives in an agent's context."""

from pydantic import BaseModel


class Basket(BaseModel):
    books: list[int] = []


def load():
    return Basket(books=[10])
