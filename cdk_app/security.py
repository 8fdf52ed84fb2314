"""Security helpers that all stacks share: creating roles, and acknowledging cdk-nag's findings."""

from aws_cdk import Acknowledgment, Validations
from aws_cdk import aws_iam as iam
from constructs import Construct

from experiment.plan.plans import AwsSettings


def plan_role(
    scope: Construct, name: str, aws: AwsSettings, *, assumed_by: iam.IPrincipal, statements: list[iam.PolicyStatement]
) -> iam.Role:
    """Create a role with the name prefix, path and permissions boundary of the plan's `[aws]` table."""
    boundary = aws.permissions_boundary
    return iam.Role(
        scope,
        "Role",
        role_name=f"{aws.role_prefix}{name}",
        path=aws.role_path,
        assumed_by=assumed_by,
        # The policy is inline, so it exists as soon as the role does: Lambda checks it when a mapping is created.
        inline_policies={"work": iam.PolicyDocument(statements=statements)},
        permissions_boundary=iam.ManagedPolicy.from_managed_policy_arn(scope, "Boundary", boundary)
        if boundary
        else None,
    )


def acknowledge(construct: Construct, rule: str, reason: str) -> None:
    """Tell cdk-nag why one of its rules does not apply."""
    Validations.of(construct).acknowledge(Acknowledgment(id=f"AwsSolutions-{rule}", reason=reason))
