"""A runner's stack. Every name derives from the stack's own, so that `cleanup` needs no outputs."""

import json
from collections.abc import Sequence

from aws_cdk import Aws, BootstraplessSynthesizer, CfnParameter, Duration, RemovalPolicy, Stack
from aws_cdk import aws_codebuild as codebuild
from aws_cdk import aws_iam as iam
from aws_cdk import aws_logs as logs
from aws_cdk import aws_s3 as s3
from constructs import Construct

from cdk_app.runner.permissions import boundary_statements, own_statements, trial_statements
from cdk_app.security import acknowledge, plan_role
from experiment.plan.plans import AwsSettings
from experiment.store import runner

_WILDCARDS = "They stand for this run's trials and files, or for calls that take no resource."


class RunnerStack(Stack):
    def __init__(
        self,
        scope: Construct,
        construct_id: str,
        *,
        build: runner.Build,
        aws: AwsSettings,
        own_functions: Sequence[str] = (),
    ) -> None:
        super().__init__(
            scope,
            construct_id,
            description="Carries out one pollerbench run. `pollerbench resume` fetches its results and removes it.",
            synthesizer=BootstraplessSynthesizer(),
            analytics_reporting=False,
            tags=aws.tags,
        )
        run_id = CfnParameter(self, "RunId", description="The run whose trials it may make", allowed_pattern=r"[\w-]+")
        bucket = s3.Bucket(
            self,
            "Bucket",
            bucket_name=runner.bucket_name(Aws.STACK_NAME, Aws.ACCOUNT_ID),
            block_public_access=s3.BlockPublicAccess.BLOCK_ALL,
            encryption=s3.BucketEncryption.S3_MANAGED,
            enforce_ssl=True,
            lifecycle_rules=[
                s3.LifecycleRule(expiration=Duration.days(runner.FOLDER_DAYS)),
                s3.LifecycleRule(expiration=Duration.days(runner.BUNDLE_DAYS), prefix=runner.BUNDLE),
            ],
            removal_policy=RemovalPolicy.DESTROY,
        )
        log_group = logs.LogGroup(
            self,
            "Logs",
            log_group_name=runner.log_group_name(Aws.STACK_NAME),
            retention=logs.RetentionDays.TWO_WEEKS,
            removal_policy=RemovalPolicy.DESTROY,
        )
        # With a CloudFormation service role, the runner creates no roles itself and so needs no boundary.
        needs_boundary = not (aws.permissions_boundary or aws.cloudformation_role)
        made = self._boundary(run_id, aws, own_functions) if needs_boundary else None
        statements = [
            *own_statements(),
            *trial_statements(run_id.value_as_string, aws, aws.permissions_boundary or made),
        ]
        role = plan_role(
            self,
            Aws.STACK_NAME,
            aws,
            assumed_by=iam.ServicePrincipal(
                "codebuild.amazonaws.com", conditions={"StringEquals": {"aws:SourceAccount": Aws.ACCOUNT_ID}}
            ),
            statements=statements,
        )
        # No ConcurrentBuildLimit: CodeBuild refuses one above the account's quota, which may be 0.
        project = codebuild.CfnProject(
            self,
            "Project",
            name=Aws.STACK_NAME,
            service_role=role.role_arn,
            timeout_in_minutes=build.timeout_minutes,
            queued_timeout_in_minutes=runner.QUEUE_MINUTES,
            source=codebuild.CfnProject.SourceProperty(
                type="S3", location=f"{bucket.bucket_name}/{runner.BUNDLE}", build_spec=_buildspec(made)
            ),
            artifacts=codebuild.CfnProject.ArtifactsProperty(type="NO_ARTIFACTS"),
            environment=codebuild.CfnProject.EnvironmentProperty(
                type="LINUX_CONTAINER", image="aws/codebuild/standard:7.0", compute_type=build.machine.compute_type
            ),
            logs_config=codebuild.CfnProject.LogsConfigProperty(
                cloud_watch_logs=codebuild.CfnProject.CloudWatchLogsConfigProperty(
                    status="ENABLED", group_name=log_group.log_group_name
                )
            ),
        )
        acknowledge(bucket, "S1", "It lasts for one run, and access logs would need a bucket that outlasts it.")
        acknowledge(project, "CB4", "The key would encrypt artifacts, and the build has none.")
        self._acknowledge_wildcards(role, statements, run_id)

    def _boundary(self, run_id: CfnParameter, aws: AwsSettings, own_functions: Sequence[str]) -> str:
        """Create the permissions boundary and return its ARN.

        IAM will not delete the policy while a trial's role uses it, so this stack must outlast the trials' stacks.
        """
        name = f"{aws.role_prefix}{Aws.STACK_NAME}"
        grants = boundary_statements(run_id.value_as_string, own_functions)
        policy = iam.ManagedPolicy(self, "Boundary", managed_policy_name=name, path=aws.role_path, statements=grants)
        self._acknowledge_wildcards(policy, grants, run_id)
        return f"arn:{Aws.PARTITION}:iam::{Aws.ACCOUNT_ID}:policy{aws.role_path}{name}"

    def _acknowledge_wildcards(self, of: Construct, grants: list[iam.PolicyStatement], run_id: CfnParameter) -> None:
        """Acknowledge each wildcard ARN separately, and in cdk-nag's own spelling, as cdk-nag requires."""
        arns = "\n".join(sorted({arn for statement in grants for arn in statement.resources if "*" in arn}))
        for token in (Aws.PARTITION, Aws.REGION, Aws.ACCOUNT_ID, Aws.STACK_NAME, run_id.value_as_string):
            arns = arns.replace(token, f"<{self.resolve(token)['Ref']}>")
        for arn in arns.splitlines():
            acknowledge(of, f"IAM5[Resource::{arn}]", _WILDCARDS)


def _buildspec(boundary: str | None) -> str:
    """Return the buildspec. It has no post_build phase, which a build that is stopped or times out may never reach."""
    install = [
        "python -m venv venv",
        f"venv/bin/pip install --progress-bar off --constraint {runner.CONSTRAINTS} pollerbench-*.whl",
    ]
    phases = {
        "install": {"runtime-versions": {"python": runner.PYTHON}, "commands": install},
        "build": {"commands": ["venv/bin/python -P -m pollerbench.in_region.host"]},
    }
    variables = {"AWS_MAX_ATTEMPTS": "8"} | ({runner.BOUNDARY_VARIABLE: boundary} if boundary else {})
    return json.dumps({"version": "0.2", "env": {"variables": variables}, "phases": phases}, indent=2)
