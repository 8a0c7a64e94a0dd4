from airloom_core.scenario.schema import Scenario
from airloom_core.world.world import World


def world(count=10, **tables):
    return World(Scenario.model_validate({"devices": {"count": count}, **tables}))


def fcd(steps, header=""):
    """XML for {time: {id: (x, y) or (x, y, speed)}}."""
    lines = [header, "<fcd-export>"]
    for time, vehicles in steps.items():
        lines.append(f'<timestep time="{time}">')
        for name, values in vehicles.items():
            pairs = zip(("x", "y", "speed"), values, strict=False)
            lines.append(f'<vehicle id="{name}" ' + " ".join(f'{k}="{v}"' for k, v in pairs) + "/>")
        lines.append("</timestep>")
    return "\n".join([*lines, "</fcd-export>"]).strip()
