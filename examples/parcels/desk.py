"""A courier's help desk on the OpenAI Agents SDK: a guardrail, a front desk, and a handoff for changes."""

from agents import Agent, GuardrailFunctionOutput, Runner, input_guardrail
from pydantic import BaseModel
from tools import send_to_locker, track_parcel


class Topic(BaseModel):
    about_parcels: bool


screener = Agent(name="Screener", instructions="Say whether the message is about a parcel.", output_type=Topic)


@input_guardrail
async def parcels_only(visit, agent, message):
    topic = (await Runner.run(screener, message)).final_output
    return GuardrailFunctionOutput(topic, tripwire_triggered=not topic.about_parcels)


deliveries = Agent(
    name="Deliveries",
    instructions="Change where a parcel goes. Track it first, and choose only among the lockers that can take it.",
    tools=[track_parcel, send_to_locker],
)
front_desk = Agent(
    name="Front desk",
    instructions="Tell customers where their parcels are. Hand any change over to Deliveries.",
    tools=[track_parcel],
    handoffs=[deliveries],
    input_guardrails=[parcels_only],
)
