package guiserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/internal/client/api"
)

const emptyClientConfig = "<cc_config>\n<options>\n</options>\n</cc_config>\n"

func getConfig(kind appconfig.Kind) operation {
	return func(ctx context.Context, c *session, r request) (reply, error) {
		text, err := c.agent.ReadConfig(ctx, api.ConfigFile{Kind: kind, Project: r.Child("url").Text()})
		switch {
		case err != nil:
			return nil, err
		case text != "":
			return tidiedText(text, string(kind))
		case kind == appconfig.KindClientConfig:
			return markup(emptyClientConfig), nil
		case kind == appconfig.KindAppConfig:
			return nil, stockError("app_config.xml not found")
		}
		return nil, stockError("no prefs override file")
	}
}

// setConfig deletes a file only for a request that holds nothing but its project.
func setConfig(kind appconfig.Kind) operation {
	return func(ctx context.Context, c *session, r request) (reply, error) {
		order := api.WriteConfig{ConfigFile: api.ConfigFile{Kind: kind, Project: r.Child("url").Text()}}
		if root := r.Child(string(kind)); root != nil {
			order.Text = fmt.Sprintf("<%s>%s</%[1]s>\n", kind, root.Raw())
		} else if strings.TrimSpace(strings.Replace(r.Raw(), "<url>"+r.Child("url").Raw()+"</url>", "", 1)) != "" {
			return nil, fmt.Errorf("the request has no <%s>", kind)
		}
		return done(c.agent.WriteConfig(ctx, order))
	}
}

func preferences(p *appconfig.Preferences, overridden bool) reply {
	// Readers take a pair of hours only if both are there.
	pair := func(prefix string, h appconfig.Hours) reply {
		return append(leaf(prefix+"start_hour", fmt.Sprint(h.Start)), leaf(prefix+"end_hour", fmt.Sprint(h.End))...)
	}
	parts := []reply{element("", *p), pair("", p.Computing.Daily), pair("net_", p.Network.Daily), element("override_file_present", overridden)}
	for day := range p.Computing.Days {
		var pairs reply
		if h := p.Computing.Days[day]; h.Start != h.End {
			pairs = pair("", h)
		}
		if h := p.Network.Days[day]; h.Start != h.End {
			pairs = append(pairs, pair("net_", h)...)
		}
		if pairs != nil {
			parts = append(parts, within("day_prefs", element("day_of_week", day), pairs))
		}
	}
	return within("global_preferences", parts...)
}

func (s *Server) workingPreferences(ctx context.Context, m *api.Machine) reply {
	own, _ := s.agent.ReadConfig(ctx, api.ConfigFile{Kind: appconfig.KindPreferences}) // one that cannot be read overrides nothing
	return preferences(&m.Preferences, own != "")
}

func getPreferences(ctx context.Context, c *session, _ request) (reply, error) {
	m, err := c.agent.Machine(ctx)
	return c.workingPreferences(ctx, &m), err
}

func getSitePreferences(ctx context.Context, c *session, _ request) (reply, error) {
	m, err := c.agent.Machine(ctx)
	if err != nil || m.SitePreferences == nil {
		return nil, cmp.Or(err, errors.New("no project has sent preferences"))
	}
	return preferences(m.SitePreferences, false), nil
}

// proxy is as front ends have it. In cc_config.xml, where it is kept, a name is enough to turn a part on.
type proxy struct {
	UseHTTP     bool `boinc:"use_http_proxy,flag"`
	UseSOCKS    bool `boinc:"use_socks_proxy,flag"`
	UseHTTPAuth bool `boinc:"use_http_auth,flag"`
	appconfig.Proxy
}

func proxyOf(p appconfig.Proxy) proxy {
	return proxy{p.HTTPServer != "", p.SOCKSServer != "", p.HTTPUser != "", p}
}

// used leaves out the parts that are off.
func (p proxy) used() appconfig.Proxy {
	if !p.UseHTTP || p.HTTPServer == "" {
		p.HTTPServer, p.HTTPPort, p.HTTPUser, p.HTTPPassword = "", 0, "", ""
	}
	if !p.UseSOCKS || p.SOCKSServer == "" {
		p.SOCKSServer, p.SOCKSPort, p.SOCKSUser, p.SOCKSPassword = "", 0, "", ""
	}
	return p.Proxy
}

var clientConfig = api.ConfigFile{Kind: appconfig.KindClientConfig}

func getProxy(ctx context.Context, c *session, _ request) (reply, error) {
	text, err := c.agent.ReadConfig(ctx, clientConfig)
	if err != nil {
		return nil, err
	}
	config, err := appconfig.ReadClientConfig([]byte(text))
	return element("proxy_info", proxyOf(config.Meant.Proxy)), err
}

func setProxy(ctx context.Context, c *session, r request) (reply, error) {
	var p proxy
	if bad := boincxml.Decode(cmp.Or(r.Child("proxy_info"), r), &p); len(bad) > 0 {
		return nil, bad[0]
	}
	wanted := p.used()
	if _, err := wanted.URL(); err != nil {
		return nil, err
	}
	text, err := c.agent.ReadConfig(ctx, clientConfig)
	if err != nil {
		return nil, err
	}
	// The Manager sends these whenever its options are closed.
	if now, err := appconfig.ReadClientConfig([]byte(text)); err != nil || proxyOf(now.Meant.Proxy).used() == wanted {
		return done(err)
	}
	if text, err = withProxy(cmp.Or(text, emptyClientConfig), wanted); err != nil {
		return nil, err
	}
	return done(c.agent.WriteConfig(ctx, api.WriteConfig{ConfigFile: clientConfig, Text: text}))
}

// withProxy leaves the rest of a cc_config.xml as it is.
func withProxy(text string, p appconfig.Proxy) (string, error) {
	doc, err := boincxml.Parse(text, string(appconfig.KindClientConfig))
	if err != nil {
		return "", err
	}
	var splices []boincxml.Splice
	for options := range doc.Root.All("options") {
		for old := range options.All("proxy_info") {
			splices = append(splices, old.Remove())
		}
	}
	if p != (appconfig.Proxy{}) {
		parent, block := doc.Root.Child("options"), string(boincxml.Encode("proxy_info", &p))
		if parent == nil {
			parent, block = doc.Root, "<options>\n"+block+"</options>"
		}
		splices = append(splices, parent.Append(strings.Split(strings.TrimSpace(block), "\n")...))
	}
	return boincxml.Apply(text, splices...), nil
}
