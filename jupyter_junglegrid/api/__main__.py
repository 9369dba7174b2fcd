from .app import OrchestratorApp

OrchestratorApp.launch_instance()
