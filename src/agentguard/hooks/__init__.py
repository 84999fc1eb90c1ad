"""The hook protocols of coding agents, behind `agentguard hook`. One module for each agent."""
