AWSTemplateFormatVersion: "2010-09-09"
Description: The security group and the head's role that gridrun's cluster.yaml names.

Parameters:
  SshFrom:
    Description: The addresses that may use ssh, such as 203.0.113.7/32. At most a /16.
    Type: String
    AllowedPattern: '(\d{1,3}\.){3}\d{1,3}/(1[6-9]|2\d|3[0-2])'
  Bucket:
    Description: An existing bucket for run folders. Leave it empty to give the head no S3 access.
    Type: String
    Default: ""
    AllowedPattern: "[a-z0-9.-]*"

Conditions:
  HasBucket: !Not [!Equals [!Ref Bucket, ""]]

Resources:
  # In the region's default VPC.
  Group:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: gridrun nodes, open to each other and to ssh
      SecurityGroupIngress:
        - {IpProtocol: tcp, FromPort: 22, ToPort: 22, CidrIp: !Ref SshFrom}
  BetweenNodes:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      GroupId: !GetAtt Group.GroupId
      SourceSecurityGroupId: !GetAtt Group.GroupId
      IpProtocol: "-1"

  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: "sts:AssumeRole"}
      Policies:
        - PolicyName: autoscaler
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              # Without iam:PassRole, it cannot give a role to what it launches.
              - Effect: Allow
                Action: ["ec2:Describe*", "ec2:RunInstances"]
                Resource: "*"
              - Effect: Allow
                Action: ec2:CreateTags
                Resource: "*"
                Condition: {StringEquals: {"ec2:CreateAction": RunInstances}}
              - Effect: Allow
                Action: ["ec2:CreateTags", "ec2:TerminateInstances"]
                Resource: "*"
                Condition: {StringLike: {"aws:ResourceTag/ray-cluster-name": "gridrun*"}}
              # The ids of the public images.
              - Effect: Allow
                Action: ssm:GetParameters
                Resource: !Sub "arn:${AWS::Partition}:ssm:*::parameter/aws/service/*"
              # An account's first spot request creates this role.
              - Effect: Allow
                Action: iam:CreateServiceLinkedRole
                Resource: "*"
                Condition: {StringEquals: {"iam:AWSServiceName": spot.amazonaws.com}}
        - !If
          - HasBucket
          - PolicyName: run-folders
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                - Effect: Allow
                  Action: ["s3:ListBucket", "s3:GetBucketLocation"]
                  Resource: !Sub "arn:${AWS::Partition}:s3:::${Bucket}"
                - Effect: Allow
                  Action: ["s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"]
                  Resource: !Sub "arn:${AWS::Partition}:s3:::${Bucket}/*"
          - !Ref AWS::NoValue
  HeadProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      InstanceProfileName: gridrun-head
      Roles: [!Ref HeadRole]

Outputs:
  SecurityGroup:
    Description: For SecurityGroupIds in cluster.yaml.
    Value: !GetAtt Group.GroupId
