"""A made-up agent framework. Its tools cannot be called and its agents have no usual method, so it needs an adapter."""

import inspect


class BadArguments(Exception):
    pass


class Skill:
    def __init__(self, function, name):
        self.function = function
        self.name = name

    def validate(self, args):
        signature = inspect.signature(self.function)
        try:
            signature.bind(**args)
            return {name: signature.parameters[name].annotation(value) for name, value in args.items()}
        except (TypeError, ValueError, OverflowError) as error:
            raise BadArguments(f"quill says: {error}") from None


def skill(name):
    return lambda function: Skill(function, name)


class Clerk:
    def __init__(self, model, skills):
        """`model` takes the messages so far, and returns the name of a skill and its arguments."""
        self.model = model
        self.skills = skills

    async def attend(self, messages):
        name, args = self.model(messages)
        (chosen,) = (skill for skill in self.skills if skill.name == name)
        return {"text": f"{chosen.function(**chosen.validate(args))} after {len(messages)}"}
