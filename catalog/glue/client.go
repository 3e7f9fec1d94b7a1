package glue

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	signing "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/silt/silt/catalog"
	"github.com/silt/silt/catalog/internal/entry"
	"github.com/silt/silt/credentials"
	"github.com/silt/silt/internal/base/retry"
	"github.com/silt/silt/internal/store/awsconfig"
	"github.com/silt/silt/internal/store/remote"
	"github.com/silt/silt/internal/store/storeoption"
)

var errNotFound = errors.New("not found in Glue")

// client speaks Glue's JSON itself. The SDK's package builds the schemas of all its operations at every start of the program.
type client struct {
	endpoint, id string
	aws          aws.Config
	renew        func(context.Context, time.Time) bool
	http         *http.Client
}

func open(ctx context.Context, config catalog.Config) (catalog.Catalog, error) {
	o, err := storeoption.Parse("s3", config.AWS.Credentials, config.AWS.Options)
	if err != nil {
		return nil, err
	}
	o.Anonymous = false
	c := &client{id: config.Name, http: entry.Client(remote.Transport(o))}
	if c.aws, c.renew, err = awsconfig.Load(ctx, o); err != nil {
		return nil, err
	}
	c.endpoint, err = endpointOf(config.URI, o, c.aws)
	return c, err
}

func endpointOf(uri string, o *storeoption.Options, c aws.Config) (string, error) {
	own := cmp.Or(uri, os.Getenv("AWS_ENDPOINT_URL_GLUE"))
	if given := cmp.Or(own, o.AWS.EndpointURL, aws.ToString(c.BaseEndpoint)); given != "" {
		u, err := remote.Endpoint("the catalog's uri or endpoint_url", given, o)
		if err != nil {
			return "", err
		}
		// One of Amazon's S3 endpoints does not answer for Glue.
		if given = u.String(); own != "" || !awsconfig.IsAmazon(&given) || strings.Contains(u.Host, "glue") {
			return given, nil
		}
	}
	host := "glue." + c.Region + ".amazonaws.com"
	if strings.HasPrefix(c.Region, "cn-") {
		host += ".cn"
	}
	u, err := remote.Endpoint("the host that region_name gives", host, o)
	if err != nil {
		return "", err
	}
	return u.String(), nil
}

func (c *client) String() string {
	return strings.Join(strings.Fields("Glue "+c.id), " ") + " in " + c.aws.Region + " at " + c.endpoint
}

// call sends one operation, and decodes its answer into output.
func (c *client) call(ctx context.Context, operation string, input request, output any) error {
	input.CatalogID = c.id
	body, err := json.Marshal(input)
	if err != nil {
		return err
	}
	return entry.Request(ctx, c.renew, nil, func() error {
		keys, err := c.aws.Credentials.Retrieve(ctx)
		if err != nil {
			return err
		}
		if err := c.send(ctx, keys, operation, body, output); err != nil {
			// Glue repeats the signed headers when it refuses a signature.
			return remote.Scrub(err, []credentials.Secret{
				credentials.NewSecret(keys.AccessKeyID), credentials.NewSecret(keys.SecretAccessKey), credentials.NewSecret(keys.SessionToken),
			})
		}
		return nil
	})
}

func (c *client) send(ctx context.Context, keys aws.Credentials, operation string, body []byte, output any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.endpoint+"/", bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/x-amz-json-1.1")
	request.Header.Set("X-Amz-Target", "AWSGlue."+operation)
	if err := signing.NewSigner().SignHTTP(ctx, keys, request, fmt.Sprintf("%x", sha256.Sum256(body)), "glue", c.aws.Region, time.Now()); err != nil {
		return err
	}
	reply, answer, err := entry.Send(c.http, request, "the catalog's uri and region_name")
	switch {
	case err != nil:
		return err
	case reply.StatusCode != http.StatusOK:
		return retry.After(explain(operation, reply, answer), reply.Header)
	case output != nil && json.Unmarshal(answer, output) != nil:
		return errNotGlue
	}
	return nil
}

var errNotGlue = errors.New("the server does not answer as Glue does; check the catalog's uri")

func explain(operation string, reply *http.Response, answer []byte) error {
	var problem struct {
		Type    string `json:"__type"`
		Message string
	}
	_ = json.Unmarshal(answer, &problem) // A proxy's page leaves only the status to go by.
	code, _, _ := strings.Cut(cmp.Or(reply.Header.Get("X-Amzn-Errortype"), problem.Type), ":")
	code = code[strings.LastIndexByte(code, '#')+1:]
	message, _, _ := strings.Cut(problem.Message, "\n")
	status, detail := reply.StatusCode, strings.Trim(code+": "+message, ": .")
	switch code {
	case "EntityNotFoundException":
		return fmt.Errorf("%w (%s)", errNotFound, detail)
	case "AlreadyExistsException", "ConcurrentModificationException":
		return fmt.Errorf("%w (%s)", entry.ErrRace, detail)
	case "ThrottlingException", "OperationTimeoutException", "InternalServiceException":
		return retry.Transient(errors.New(detail))
	case "UnrecognizedClientException", "InvalidSignatureException", "ExpiredTokenException":
		return remote.Rejected(detail, "the AWS keys, and this machine's clock")
	case "AccessDeniedException":
		status = http.StatusForbidden
	}
	err := remote.Status(status, detail, "glue:"+operation)
	if errors.Is(err, fs.ErrNotExist) {
		return errNotGlue
	}
	return err
}
