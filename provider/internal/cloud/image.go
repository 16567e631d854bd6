package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

const (
	maxImageURLBytes = 16384
	defaultBootMode  = "BIOS"
)

var imageSuffixes = []string{".qcow2", ".img", ".raw", ".raw.xz", ".raw.gz", ".img.xz", ".img.gz"}

// imageModel says what a boot disk is made from, in a disk and in a VM's boot_disk alike.
type imageModel struct {
	OSImage  types.String `tfsdk:"os_image"`
	ImageID  types.String `tfsdk:"image_id"`
	BootMode types.String `tfsdk:"boot_mode"`
}

func withImageAttributes(attributes map[string]schema.Attribute) map[string]schema.Attribute {
	attributes["os_image"] = derivedText(
		"Image to boot: a catalog ID, a catalog slug, or an HTTPS URL whose path ends in `"+
			strings.Join(imageSuffixes, "`, `")+"`. "+
			"Another image forces a replacement; another spelling of the same one does not.", imageRule.optional())
	attributes["image_id"] = derivedText(
		"ID of a catalog image, in place of `os_image`. Another image forces a replacement.", idRule.optional())
	attributes["boot_mode"] = derivedText(
		"Firmware for an image URL: `BIOS` (the default) or `EFI`. A catalog image brings its own.",
		oneOf("BIOS", "EFI"))
	return attributes
}

func isURL(image string) bool { return strings.ContainsAny(image, ":/") }

// imageRule checks a URL's form. Slugs and IDs are checked against the catalog when planning.
// It never quotes the URL, whose query may hold a token.
var imageRule rule = func(image string) error {
	if !isURL(image) {
		return nil
	}
	u, err := url.Parse(image)
	switch {
	case len(image) > maxImageURLBytes:
		return fmt.Errorf("an image URL must have at most %d bytes", maxImageURLBytes)
	case err != nil || !strings.HasPrefix(image, "https://") || u.Hostname() == "":
		return errors.New("an image must be a catalog ID, a catalog slug or a URL that starts with https://")
	case u.User != nil || strings.Contains(image, "#"):
		return errors.New("an image URL must have no credentials and no #fragment")
	case !isCanonical(image, u):
		return errors.New("an image URL must be canonical: a lower-case host, no :443, no . or .. segments, and " +
			"spaces and other special characters percent-encoded")
	case !slices.ContainsFunc(imageSuffixes, func(suffix string) bool { return strings.HasSuffix(u.Path, suffix) }):
		return fmt.Errorf("the path of an image URL must end in one of %s", strings.Join(imageSuffixes, ", "))
	}
	return nil
}

// isCanonical reports whether a URL needs no normalising, which Fluence refuses to do.
func isCanonical(text string, u *url.URL) bool {
	needsEncoding := strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' || r == '\\' })
	hasDotSegment := strings.Contains(u.Path, "/../") || strings.Contains(u.Path, "/./")
	return !needsEncoding && !hasDotSegment && u.Host == strings.ToLower(u.Host) && u.Port() != "443"
}

func (m imageModel) given() bool { return isGiven(m.OSImage) || isGiven(m.ImageID) }

func (m imageModel) reference() string {
	return cmp.Or(m.OSImage.ValueString(), m.ImageID.ValueString())
}

// anonymous reports whether nothing shows that the disk was made from an image.
func (m imageModel) anonymous() bool { return m.reference() == "" && !isSet(m.BootMode) }

func (m imageModel) validate(parent path.Path, diags *diag.Diagnostics) {
	if isSet(m.OSImage) && isSet(m.ImageID) && !fluence.SameID(m.OSImage.ValueString(), m.ImageID.ValueString()) {
		diags.AddAttributeError(parent.AtName("image_id"), "Two images", "Set os_image or image_id, not both.")
	}
}

// namedTwice reports whether the image is given by a slug and by an ID, which only the catalog can compare.
// An import puts both in state, and so in the configuration that -generate-config-out writes.
func (m imageModel) namedTwice() bool {
	slug := m.OSImage.ValueString()
	return isSet(m.OSImage) && isSet(m.ImageID) && !isURL(slug) && !fluence.IsID(slug)
}

// checkNamesAgree fails a plan whose slug and ID name two images. The pair that state has is always right, since
// Fluence may have given the slug to a later build.
func (m imageModel) checkNamesAgree(
	ctx context.Context, client *fluence.Client, have imageModel, diags *diag.Diagnostics,
) {
	slug, id := m.OSImage.ValueString(), m.ImageID.ValueString()
	asInState := sameText(slug, have.OSImage.ValueString()) && fluence.SameID(id, have.ImageID.ValueString())
	if !m.namedTwice() || asInState || client == nil {
		return
	}
	image, err := client.FindImage(ctx, slug)
	if !failed(diags, "look up the image "+slug, err) && !fluence.SameID(image.ID, id) {
		diags.AddAttributeError(path.Root("image_id"), "Two images", fmt.Sprintf(
			"The catalog's %s has the ID %s. Set os_image or image_id, not both.", slug, image.ID))
	}
}

// source returns the image for a create, or nil for a data disk.
func (m imageModel) source(ctx context.Context, client *fluence.Client) (*fluence.ImageSource, error) {
	switch reference := m.reference(); {
	case reference == "":
		return nil, nil
	case isURL(reference):
		bootMode := cmp.Or(m.BootMode.ValueString(), defaultBootMode)
		return &fluence.ImageSource{Type: "http", URL: reference, BootMode: bootMode}, nil
	default:
		image, err := client.FindImage(ctx, reference)
		return &fluence.ImageSource{Type: "catalog", ImageID: image.ID}, err
	}
}

// bootSource is source for a disk that must boot, with or without an image of its own.
func (m imageModel) bootSource(ctx context.Context, client *fluence.Client) (*fluence.ImageSource, error) {
	if m.reference() == "" {
		image, err := client.DefaultImage(ctx)
		if err != nil {
			return nil, err
		}
		m.ImageID = text(image.ID)
	}
	return m.source(ctx, client)
}

// checkCatalog fails the plan of a new disk whose image does not exist, before a replacement destroys the old one.
func (m imageModel) checkCatalog(
	ctx context.Context, client *fluence.Client, parent path.Path, diags *diag.Diagnostics,
) {
	if client == nil {
		return
	}
	at := parent.AtName("image_id")
	if isSet(m.OSImage) {
		at = parent.AtName("os_image")
	}
	_, err := m.source(ctx, client)
	if _, unknown := errors.AsType[*fluence.UnknownImageError](err); unknown {
		diags.AddAttributeError(at, "Unknown image", sentence(err))
	}
}

// observeImage fills in what state lacks. A disk's image never changes.
func (m *imageModel) observeImage(ctx context.Context, client *fluence.Client, disk fluence.Storage) {
	if !isKnown(m.ImageID) {
		m.ImageID = text(disk.ImageID)
	}
	// Terraform lets a plan keep a value only where state has one. With both os_image and image_id
	// in state, a configuration can go from one to the other without a change.
	if !isKnown(m.OSImage) {
		m.OSImage = text(disk.ImageID)
		if disk.ImageID != "" {
			image, _ := client.FindImage(ctx, disk.ImageID)
			m.OSImage = text(cmp.Or(image.Slug, disk.ImageID))
		}
	}
	switch {
	case isKnown(m.BootMode), m.fromOldCatalog():
	case isURL(m.OSImage.ValueString()):
		m.BootMode = text(cmp.Or(disk.BootMode, defaultBootMode))
	default:
		m.BootMode = text(disk.BootMode)
	}
}

// withDefaults returns the image with what it leaves out taken from another.
func (m imageModel) withDefaults(other imageModel) imageModel {
	return imageModel{
		OSImage:  orElse(m.OSImage, other.OSImage),
		ImageID:  orElse(m.ImageID, other.ImageID),
		BootMode: orElse(m.BootMode, other.BootMode),
	}
}

// keeping plans a configuration that does not differ from the image in state. State keeps its
// spelling, and takes only what it lacks, such as the URL that the API never returns to an import.
func (m imageModel) keeping(have imageModel) imageModel { return have.withDefaults(m) }

// fromOldCatalog recognises state from API v1, where a catalog image was named by a
// download_url that v3 no longer has. We never store a URL without its boot mode.
func (m imageModel) fromOldCatalog() bool {
	return isURL(m.OSImage.ValueString()) && m.BootMode.IsNull()
}

// differs reports whether the configuration asks for another image than the disk was made from.
func (m imageModel) differs(
	ctx context.Context, client *fluence.Client, have imageModel, diags *diag.Diagnostics,
) bool {
	want := m.reference()
	switch {
	case !m.given():
		return false
	case want == "" || have.anonymous():
		return true
	case isURL(want):
		// An imported disk has no reference, since the API never returns the URL.
		otherURL := have.reference() != "" && want != have.OSImage.ValueString()
		return otherURL || (isSet(have.BootMode) && differs[identical](m.BootMode, have.BootMode))
	case have.reference() == "" || (have.fromOldCatalog() && !isSet(have.ImageID)):
		return false
	case fluence.SameID(want, have.OSImage.ValueString()) || fluence.SameID(want, have.ImageID.ValueString()):
		return false
	case fluence.IsID(want) && isSet(have.ImageID):
		return true
	case client == nil:
		failed(diags, "compare the disk's image with "+want, errUnknownSettings)
		return false
	}
	if have.untraceable(ctx, client) {
		diags.AddWarning("Cannot tell whether the disk was made from "+want, fmt.Sprintf(
			"Its image %s is no longer in the catalog, and may be an earlier build of %s, so the disk is kept. To "+
				"get a new one, use `apply -replace`.",
			have.ImageID.ValueString(), want))
		return false
	}
	image, err := client.FindImage(ctx, want)
	failed(diags, "look up the image "+want, err)
	// Fluence gives a rebuilt image a new ID under the same slug.
	sameSlug := strings.EqualFold(image.Slug, have.OSImage.ValueString())
	return !sameSlug && !fluence.SameID(image.ID, have.ImageID.ValueString())
}

// untraceable reports whether neither state nor the catalog knows the slug of the disk's image.
func (m imageModel) untraceable(ctx context.Context, client *fluence.Client) bool {
	named := m.OSImage.ValueString()
	hasSlug := named != "" && !isURL(named) && !fluence.IsID(named)
	if hasSlug || !isSet(m.ImageID) {
		return false
	}
	_, err := client.FindImage(ctx, m.ImageID.ValueString())
	_, retired := errors.AsType[*fluence.UnknownImageError](err)
	return retired
}
