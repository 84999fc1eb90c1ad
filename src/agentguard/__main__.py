from agentguard.cli import main

main(prog_name="agentguard")
