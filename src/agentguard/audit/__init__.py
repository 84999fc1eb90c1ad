"""Audit events, and the sinks that record them."""

from agentguard.audit.events import AuditSink, Event
from agentguard.audit.jsonl import JsonlSink
from agentguard.audit.sinks import LoggingSink, MemorySink

__all__ = ["AuditSink", "Event", "JsonlSink", "LoggingSink", "MemorySink"]
