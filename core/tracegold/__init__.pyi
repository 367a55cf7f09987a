from .agent.trajectory import Step as Step
from .agent.trajectory import Trajectory as Trajectory
from .errors import InputError as InputError
from .errors import ServiceError as ServiceError
from .errors import TracegoldError as TracegoldError
from .project import Project as Project
from .project import load_project as load_project
