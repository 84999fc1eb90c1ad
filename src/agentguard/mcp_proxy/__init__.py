"""The proxy behind `agentguard mcp`, which guards an unmodified MCP server for any client.

It relays messages, so the client and the server settle the protocol's version between them and
whatever the proxy does not know passes through. Its own are the tools, and the requests for
resources and prompts that name a file or a URL.
"""
