"""A paired, encrypted channel between an agent and a gate in another process."""

from agentguard.channel.client import Client, Operator
from agentguard.channel.errors import ChannelError
from agentguard.channel.server import Server

__all__ = ["ChannelError", "Client", "Operator", "Server"]
