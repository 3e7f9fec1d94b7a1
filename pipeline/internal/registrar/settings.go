package registrar

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/silt/silt/catalog"
	"github.com/silt/silt/credentials"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/config"
	"github.com/silt/silt/internal/store/storeoption"
	"github.com/silt/silt/storage"
)

// Open reads the setting catalog, and returns nil if there is none. It sends no request.
func Open(ctx context.Context, project *config.Project) (*Registrar, error) {
	s := project.Destination.Over().Expand("catalog", "type")
	if len(s.Keys()) == 0 {
		return nil, s.Err()
	}
	c, err := readConfig(s, project.Store)
	if err != nil {
		return nil, err
	}
	r := &Registrar{
		database: cmp.Or(strings.ToLower(s.String("database")), entryName(project.Dataset)), timeout: s.Duration("timeout", 10*time.Second),
		store: project.Store, turn: make(chan struct{}, 1),
	}
	if r.timeout <= 0 {
		s.Fail("timeout", "it must be more than 0")
	}
	if strings.Trim(r.database, plainCharacters+"-") != "" {
		s.Fail("database", "it may hold only letters, digits, _ and -")
	}
	if err := s.Err(); err != nil {
		return nil, err
	}
	if _, err := r.locate(project.BucketURL); err != nil {
		return nil, err
	}
	if r.catalog, err = catalog.Open(ctx, c); err != nil {
		return nil, err
	}
	r.id = digest(r.catalog.String(), r.database)
	return r, nil
}

func readConfig(s config.Section, destination storage.Config) (c catalog.Config, err error) {
	c.Type = s.Choice("type", slices.Sorted(maps.Keys(config.CatalogKeys))...)
	if c.Type == "" {
		return c, cmp.Or(s.Err(), s.Missing("type", "a catalog is glue, unity or hive"))
	}
	s.Only(config.CatalogKeys[c.Type]...)
	c.URI, c.Name, c.ClientID = s.String("uri"), cmp.Or(s.String("catalog_name"), s.String("catalog_id")), s.String("client_id")
	c.Token, c.ClientSecret = credentials.NewSecret(s.String("token")), credentials.NewSecret(s.String("client_secret"))
	switch {
	case s.Err() != nil:
	case c.Type == "glue":
		c.AWS, err = glueAccess(s.Sub("credentials"), destination)
	case c.URI == "":
		err = s.Missing("uri", "the catalog needs the address of its server")
	case c.Type == "unity" && c.Name == "":
		err = s.Missing("catalog_name", "Unity Catalog needs the name of the catalog that is to hold the dataset's schema")
	}
	return c, cmp.Or(s.Err(), err)
}

// glueAccess lays Glue's own credentials over the destination's.
func glueAccess(s config.Section, destination storage.Config) (storage.Config, error) {
	if len(s.Keys()) == 0 {
		return destination, nil
	}
	s.Only("aws_access_key_id", "aws_secret_access_key", "aws_session_token", "profile_name", "region_name", "endpoint_url")
	given, err := credentials.FromSettings(s.String)
	if err != nil {
		return destination, err
	}
	o, err := storeoption.Parse("s3", destination.Credentials, destination.Options)
	if err != nil {
		return destination, err
	}
	own, aws := given.AWS, o.AWS
	// Keys of its own are not for the destination's server.
	if own.Profile != "" || own.AccessKeyID.Reveal() != "" || own.SecretAccessKey.Reveal() != "" {
		aws = own
	} else if own.SessionToken.Reveal() != "" {
		return destination, fault.Configf("%s needs the keys that it was issued with", s.Place("aws_session_token"))
	}
	aws.Region, aws.EndpointURL = cmp.Or(own.Region, o.AWS.Region), cmp.Or(own.EndpointURL, aws.EndpointURL)
	return storage.Config{Credentials: credentials.Credentials{AWS: aws}, Options: map[string]credentials.Secret{"proxy_url": o.Proxy}}, nil
}
