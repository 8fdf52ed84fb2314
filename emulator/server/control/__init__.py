"""The control plane: moto, patched to support a trial's stack. Nothing outside this package imports moto."""

import sys
from types import ModuleType

# moto's CloudFormation imports every service that it can deploy. These have no part in a trial, but would take most
# of the start-up and need libraries of their own, so empty modules stand in their place.
_UNUSED = """apigateway autoscaling batch datapipeline ec2 ec2.models.core ec2.models.launch_templates ecs efs elb elbv2
emr iot rds redshift route53 sagemaker ssm stepfunctions"""


class _Unused(ModuleType):
    def __getattr__(self, name: str) -> type:
        """Return a dummy class for any name, so that moto's imports succeed and its isinstance checks are false."""
        if name.startswith("__"):
            raise AttributeError(name)
        return type(name, (), {})


sys.modules.update({f"moto.{name}": _Unused(f"moto.{name}") for name in _UNUSED.split()})
