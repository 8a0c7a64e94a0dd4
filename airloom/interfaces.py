"""The types that users' own code is written against, gathered from the layers below."""

from airloom_core.datasets.samples import Samples as Samples
from airloom_core.errors import BadInput as BadInput
from airloom_core.errors import Infeasible as Infeasible
from airloom_core.errors import RunFailed as RunFailed
from airloom_core.learning.algorithms.fedavg import FedAvg as FedAvg
from airloom_core.learning.algorithms.fedavg import GlobalRound as GlobalRound
from airloom_core.learning.algorithms.fedavg import LocalRound as LocalRound
from airloom_core.learning.compression.compressor import Compressor as Compressor
from airloom_core.learning.model import LocalWork as LocalWork
from airloom_core.learning.model import Model as Model
from airloom_core.scenario.schema import Scenario as Scenario
from airloom_core.world.path_loss import Paths as Paths
from ap_server.control.aggregation.mean import Update as Update
from ap_server.control.scheduling.candidates import Candidates as Candidates
from ap_server.control.twin.situation import Decision as Decision
from ap_server.control.twin.situation import History as History
from ap_server.control.twin.situation import Situation as Situation
from ap_server.importance.blocks import Allocation as Allocation
from ap_server.importance.blocks import Blocks as Blocks
from ap_server.importance.samples import Received as Received
from ap_server.importance.turns import Opening as Opening
from ap_server.importance.turns import Request as Request
